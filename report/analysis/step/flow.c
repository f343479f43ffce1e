#include "report/analysis/step/flow.h"

#include <math.h>
#include <string.h>

#include "report/analysis/formula/estimate.h"

static bool is_a(struct leaf leaf, const char *class_name)
{
    return strstr(leaf.module->ancestry, class_name) != NULL;
}

static bool is_convolution(struct leaf leaf)
{
    return is_a(leaf, " _ConvNd ") && leaf.weight && leaf.weight->rank > 2 &&
           leaf.weight->rank <= 2 + FLOW_MOST_SIDES;
}

static bool is_transposed(struct leaf leaf)
{
    return is_a(leaf, " _ConvTransposeNd ");
}

/* A setting is one number for all sides, or one for each. */
static double setting_of(struct leaf leaf, const char *key, int side, double usual)
{
    const json_t *value = json_object_get(leaf.module->settings, key);
    value = json_is_array(value) ? json_array_get(value, (size_t)side) : value;
    return json_is_number(value) ? json_number_value(value) : usual;
}

struct leaf leaf_of(const struct inventory *inventory, const struct catalog *catalog,
                    const struct listed_module *module)
{
    for (uint32_t i = module->first_tensor; i < module->end_tensor; i++) {
        const struct listed_tensor *tensor = &inventory->tensors.items[i];
        if (tensor->role == TENSOR_WEIGHT && catalog->shapes.items[tensor->shape].rank > 0)
            return (struct leaf){module, &catalog->shapes.items[tensor->shape]};
    }
    return (struct leaf){module, NULL};
}

static uint64_t channels(struct leaf leaf, int dimension)
{
    double groups = dimension ? setting_of(leaf, "groups", 0, 1) : 1;
    return estimate_bytes((double)leaf.weight->dims[dimension] * groups);
}

uint64_t leaf_inputs(struct leaf leaf)
{
    if (is_convolution(leaf))
        return channels(leaf, !is_transposed(leaf));
    if (!leaf.weight || leaf.weight->elements == 1)
        return 0;
    return leaf.weight->dims[leaf.weight->rank == 2 && !is_a(leaf, " Embedding ")];
}

uint64_t leaf_outputs(struct leaf leaf)
{
    if (is_convolution(leaf))
        return channels(leaf, is_transposed(leaf));
    if (!leaf.weight || leaf.weight->elements == 1)
        return 0;
    return leaf.weight->dims[leaf.weight->rank == 2 && is_a(leaf, " Embedding ")];
}

struct batch_flow flow_seen(struct leaf leaf, const struct shape *shape)
{
    struct batch_flow flow = {.width = leaf_outputs(leaf)};
    if (!flow.width || shape->rank < 2)
        return (struct batch_flow){0};
    if (!is_convolution(leaf)) {
        flow.rows = shape->elements / flow.width;
        return shape->dims[shape->rank - 1] == flow.width ? flow : (struct batch_flow){0};
    }
    if (shape->rank != leaf.weight->rank || shape->dims[1] != flow.width)
        return (struct batch_flow){0};
    flow.rows = shape->dims[0];
    flow.rank = shape->rank - 2;
    memcpy(flow.sides, shape->dims + 2, (size_t)flow.rank * sizeof *flow.sides);
    return flow;
}

static double side_through(struct leaf leaf, int side, double length)
{
    double kernel = setting_of(leaf, "kernel_size", side, 1);
    double reach = setting_of(leaf, "dilation", side, 1) * (kernel - 1);
    double stride = fmax(setting_of(leaf, "stride", side, kernel), 1);
    const char *named = json_string_value(json_object_get(leaf.module->settings, "padding"));
    double padding =
        named && !strcmp(named, "same") ? reach : 2 * setting_of(leaf, "padding", side, 0);
    if (is_transposed(leaf))
        return (length - 1) * stride - padding + reach + 1 +
               setting_of(leaf, "output_padding", side, 0);
    length = floor((length + padding - reach - 1) / stride) + 1;
    return setting_of(leaf, "output_size", side,
                      floor(length * setting_of(leaf, "scale_factor", side, 1)));
}

struct batch_flow flow_through(struct leaf leaf, struct batch_flow input)
{
    bool is_plain = !leaf.weight || leaf.weight->rank == 1 ||
                    (leaf.weight->rank == 2 && is_a(leaf, " Linear "));
    if (is_convolution(leaf) ? leaf.weight->rank != input.rank + 2 : !is_plain)
        return (struct batch_flow){0};
    struct batch_flow flow = input;
    flow.width = leaf_outputs(leaf) ?: input.width;
    for (int side = 0; side < flow.rank; side++)
        flow.sides[side] =
            estimate_bytes(fmax(side_through(leaf, side, (double)input.sides[side]), 1));
    return flow;
}

double flow_elements(struct batch_flow flow)
{
    double elements = (double)flow.rows * (double)flow.width;
    for (int side = 0; side < flow.rank; side++)
        elements *= (double)flow.sides[side];
    return elements;
}

bool flows_line_up(struct batch_flow left, struct batch_flow right)
{
    return left.rows == right.rows && left.rank == right.rank &&
           !memcmp(left.sides, right.sides, (size_t)left.rank * sizeof *left.sides);
}
