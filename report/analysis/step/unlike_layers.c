#include "report/analysis/step/unlike_layers.h"

#include <math.h>
#include <string.h>

#include "report/analysis/formula/estimate.h"
#include "report/analysis/step/flow.h"
#include "report/analysis/step/projection.h"

/* Each module is compared with all before it. */
#define MOST_MODULES 8192
/* Networks widen as their images shrink. Where tensors only grow, forward() does some pooling of
 * its own, which no module shows. */
#define MOST_GROWTH 2

/* One for each of the model's modules, in their order. */
struct stop {
    const struct listed_module *module;
    struct batch_flow input, output;
    struct batch_flow seen; /* its result, where it ran and that was recorded */
    double held, joined; /* bytes that it made and still holds; elements of a concatenated input */
    const char *next;    /* the class of the module after it */
    bool in_graph;       /* it, or a module before it, is trained */
    bool is_merged;      /* its result goes into a sum or a concatenation, which saves nothing */
};

struct route {
    const struct inventory *inventory;
    const struct catalog *catalog;
    struct stop *stops;
    uint32_t root, count, reached; /* the last is counted from the root, as the stops are */
    uint32_t last_matrix;
};

static bool is_leaf(const struct route *route, uint32_t at)
{
    return route->stops[at].module->end == route->root + at + 1;
}

static struct leaf leaf_at(const struct route *route, uint32_t at)
{
    return leaf_of(route->inventory, route->catalog, route->stops[at].module);
}

static uint32_t parent_of(const struct route *route, uint32_t at)
{
    return route->stops[at].module->parent - route->root;
}

static void read_pass(struct route *route, const struct sample *draft, size_t first)
{
    for (size_t i = first; i < draft->blocks.count; i++) {
        const struct sample_block *block = &draft->blocks.items[i];
        uint32_t at = block_module_index(route->inventory, block) - route->root;
        if (at >= route->count || block->bucket == BUCKET_WEIGHT_CAST ||
            block->bucket == BUCKET_WORKSPACE)
            continue;
        struct stop *stop = &route->stops[at];
        if (block_is_held(block) && block->bucket != BUCKET_TEMPORARY)
            stop->held += (double)block_request(draft, block);
        struct leaf leaf = leaf_at(route, at);
        const struct shape *shape = block_shape(draft, block);
        struct batch_flow seen = flow_seen(leaf, shape);
        if (seen.width && !shape_is_like(shape, leaf.weight))
            stop->seen = seen;
    }
}

static void mark_merged(struct route *route, uint32_t before)
{
    while (before-- > 0)
        if (is_leaf(route, before) && leaf_at(route, before).weight) {
            route->stops[before].is_merged = true;
            return;
        }
}

/* What came just before it; else the input of a block that it is a side branch of; else that joined
 * with a skip connection; else, for a head, the image flattened. */
static struct batch_flow input_for(struct route *route, uint32_t at, struct batch_flow flow)
{
    struct leaf leaf = leaf_at(route, at);
    uint64_t width = leaf_inputs(leaf);
    bool is_linear = leaf.weight && leaf.weight->rank == 2;
    struct batch_flow flat = {.rows = flow.rows, .width = width};
    if (!width || (width == flow.width && !(is_linear && at == route->last_matrix)))
        return flow;
    if (is_linear && (width == flow.width || flow_elements(flat) == flow_elements(flow)))
        return flat;
    for (uint32_t up = parent_of(route, at); up; up = parent_of(route, up))
        if (route->stops[up].input.width == width) {
            mark_merged(route, at);
            return route->stops[up].input;
        }
    for (uint32_t i = at; flow.rank && i-- > 0;) {
        struct batch_flow skip = route->stops[i].output;
        if (skip.width + flow.width == width && flows_line_up(skip, flow)) {
            flow.width = width;
            mark_merged(route, at);
            route->stops[at].joined = flow_elements(flow);
            return flow;
        }
    }
    return (struct batch_flow){0};
}

/* A block that pools its input to a number for each channel is a gate, as squeeze-and-excitation
 * is, and gives that input scaled. */
static struct batch_flow past_gates(const struct route *route, uint32_t at, struct batch_flow flow)
{
    uint32_t up = at ? parent_of(route, at) : 0;
    const struct stop *block = &route->stops[up];
    bool is_gate = up && block->module->end == route->root + at + 1 && at < route->last_matrix &&
                   !has_word(block->module->ancestry, "Sequential") && flow.rank &&
                   block->input.width == flow.width &&
                   flow_elements(flow) == (double)flow.rows * (double)flow.width;
    return is_gate ? block->input : flow;
}

static bool follow(struct route *route)
{
    struct batch_flow flow = {0};
    double largest = 0;
    for (uint32_t at = 0; at < route->count; at++) {
        struct stop *stop = &route->stops[at];
        stop->input = flow;
        if (!is_leaf(route, at))
            continue;
        bool has_begun = flow.width;
        flow =
            has_begun ? flow_through(leaf_at(route, at), input_for(route, at, flow)) : stop->seen;
        if ((has_begun || at > route->reached) && !flow_elements(flow))
            return false;
        if (stop->seen.width && flow_elements(stop->seen) != flow_elements(flow))
            return false;
        if (at <= route->reached)
            largest = fmax(largest, flow_elements(flow));
        else if (flow.rank && flow_elements(flow) > MOST_GROWTH * largest)
            return false;
        stop->output = flow;
        flow = past_gates(route, at, flow);
        for (uint32_t up = at; up;)
            route->stops[up = parent_of(route, up)].output = flow;
    }
    return flow.width;
}

static bool has_finished(const struct route *route, uint32_t at)
{
    return route->stops[at].module->end - route->root <= route->reached;
}

/* Whether a result is kept depends on what takes it. So the best likeness is the same place in a
 * like block, and the next best the same class to follow. */
static int likeness(const struct route *route, uint32_t left, uint32_t right)
{
    const struct stop *a = &route->stops[left], *b = &route->stops[right];
    if (a->module->class_name != b->module->class_name || a->in_graph != b->in_graph ||
        is_leaf(route, left) != is_leaf(route, right))
        return 0;
    bool same_place = a->module->name == b->module->name &&
                      route->stops[parent_of(route, left)].module->class_name ==
                          route->stops[parent_of(route, right)].module->class_name;
    return 1 + (a->next == b->next) * 2 + same_place;
}

/* Negative where none like it has run. */
static double bytes_an_element(const struct route *route, uint32_t at)
{
    int best = 0;
    double bytes = -1;
    for (uint32_t i = 1; i < route->reached; i++) {
        const struct stop *stop = &route->stops[i];
        int score = has_finished(route, i) && stop->output.width ? likeness(route, at, i) : 0;
        if (score > best) {
            best = score;
            bytes = stop->held / flow_elements(stop->output);
        }
    }
    return bytes;
}

/* A class that comes again and again, and of which none has run, may keep anything. */
static bool is_unknown_block(const struct route *route, uint32_t at)
{
    const struct listed_module *module = route->stops[at].module;
    if (strstr(module->ancestry, " Sequential ") || strstr(module->ancestry, " ModuleList ") ||
        is_leaf(route, at))
        return false;
    for (uint32_t i = 0; i < at; i++)
        if (route->stops[i].module->class_name == module->class_name)
            return true;
    return false;
}

/* Convolutions, norms and activations that are all modules leave forward() little else to do. */
static bool is_plainly_convolutional(const struct route *route, uint32_t block)
{
    const struct listed_module *module = route->stops[block].module;
    bool has_activation = false;
    for (uint32_t at = block + 1; at < module->end - route->root; at++) {
        const struct shape *weight = leaf_at(route, at).weight;
        if (is_leaf(route, at) && weight && weight->rank == 2)
            return false;
        has_activation |= is_leaf(route, at) && !weight;
    }
    return has_activation && module->first_tensor == module[1].first_tensor;
}

/* Bytes for an element of its result, of a module of which none has run. An activation keeps its
 * input or its result, and the layer before it has counted one of them. */
static double usual_bytes(struct leaf leaf, double size)
{
    const char *ancestry = leaf.module->ancestry;
    if (strstr(ancestry, "MaxPool"))
        return size + dtype_size(DTYPE_INT64);
    if (has_word(ancestry, "Dropout"))
        return dtype_size(DTYPE_BOOL);
    return leaf.weight || strstr(ancestry, "AvgPool") || has_word(ancestry, "Upsample") ? size : 0;
}

static enum coverage add_rest(struct sample *draft, const struct route *route,
                              const struct traits *traits)
{
    enum coverage coverage = COVERS_ALL;
    bool saw_merges = true; /* a block that ran has shown what they save */
    double size = dtype_size(traits->autocast ?: traits->dtype);
    for (uint32_t at = route->reached + 1; at < route->count; at++) {
        const struct stop *stop = &route->stops[at];
        const struct shape *weight = is_leaf(route, at) ? leaf_at(route, at).weight : NULL;
        double elements = flow_elements(stop->output), each = bytes_an_element(route, at);
        if (!stop->in_graph)
            continue;
        if (each < 0 && is_unknown_block(route, at)) {
            saw_merges = false;
            coverage = is_plainly_convolutional(route, at) ? coverage : COVERS_SOME;
        }
        if (each < 0)
            each = is_leaf(route, at) ? usual_bytes(leaf_at(route, at), size) : 0;
        if (stop->is_merged && !saw_merges)
            each = 0;
        uint32_t module = stop->module->number;
        if (traits->autocast && weight && weight->rank > 1 && weight->dtype == DTYPE_FP32)
            projection_add_saved(draft, (double)weight->elements * size, VERDICT_AUTOCAST_WEIGHT,
                                 module);
        projection_add_saved(draft, stop->joined * size, VERDICT_SAVED, module);
        if (at == route->last_matrix)
            projection_add_saved(draft, elements * size, VERDICT_MODEL_OUTPUT, module);
        else
            projection_add_saved(draft, elements * each, VERDICT_SAVED, module);
    }
    return coverage;
}

/* False where the tensors cannot be followed through the model. The caller frees the stops. */
static bool find_route(struct route *route, const struct sample *draft, size_t first,
                       uint32_t reached, const struct inventory *inventory)
{
    *route = (struct route){0};
    if (reached == NOT_LISTED)
        return false;
    const struct listed_module *modules = inventory->modules.items;
    uint32_t root = (uint32_t)(inventory_root(inventory, reached) - modules);
    uint32_t count = modules[root].end - root;
    if (count > MOST_MODULES)
        return false;
    struct stop *stops = xcalloc(count, sizeof *stops);
    *route =
        (struct route){inventory, draft->catalog, stops, root, count, .reached = reached - root};
    uint32_t trained = modules[root].first_tensor;
    while (trained < modules[root].end_tensor && !inventory->tensors.items[trained].is_trained)
        trained++;
    for (uint32_t at = 0; at < count; at++) {
        stops[at].module = &modules[root + at];
        stops[at].in_graph = trained < modules[root + at].end_tensor;
        stops[at].next = at + 1 < count ? modules[root + at + 1].class_name : NULL;
        const struct shape *weight = is_leaf(route, at) ? leaf_at(route, at).weight : NULL;
        route->last_matrix = weight && weight->rank > 1 ? at : route->last_matrix;
    }
    read_pass(route, draft, first);
    return follow(route);
}

enum coverage forward_add_unlike_layers(struct sample *draft, size_t first, uint32_t reached,
                                        const struct inventory *inventory,
                                        const struct traits *traits)
{
    if (traits->job.checkpointing)
        return COVERS_NONE;
    struct route route;
    bool is_whole = find_route(&route, draft, first, reached, inventory);
    enum coverage coverage = is_whole ? add_rest(draft, &route, traits) : COVERS_NONE;
    free(route.stops);
    return coverage;
}

uint64_t forward_widest_layer(const struct sample *draft, size_t first, uint32_t reached,
                              const struct inventory *inventory, const struct traits *traits)
{
    struct route route;
    double most = 0;
    find_route(&route, draft, first, reached, inventory);
    for (uint32_t at = route.reached + 1; at < route.count; at++) {
        const struct stop *stop = &route.stops[at];
        if (is_leaf(&route, at) && leaf_at(&route, at).weight && stop->output.width)
            most = fmax(most, flow_elements(stop->input) + flow_elements(stop->output));
    }
    free(route.stops);
    return estimate_bytes(most * dtype_size(traits->autocast ?: traits->dtype));
}
