#include "report/analysis/formula/autograd.h"

#include <math.h>
#include <string.h>

double extent_elements(struct extent extent)
{
    double elements = 1;
    for (int i = 0; i < extent.rank; i++)
        elements *= (double)extent.dims[i];
    return elements;
}

void autograd_init(struct autograd *tape)
{
    *tape = (struct autograd){.saving = true, .bucket = BUCKET_TEMPORARY, .weight_scale = 1};
    /* Number 0 of both stands for "none". */
    ARRAY_PUSH(&tape->storages)->bucket = BUCKET_OTHER;
    ARRAY_PUSH(&tape->slots)->gradient = 0;
}

void autograd_deinit(struct autograd *tape)
{
    ARRAY_FREE(&tape->storages);
    ARRAY_FREE(&tape->slots);
    ARRAY_FREE(&tape->nodes);
}

void autograd_hold(struct autograd *tape, uint32_t storage)
{
    if (autograd_storage(tape, storage)->dies < tape->now)
        autograd_storage(tape, storage)->dies = tape->now;
}

void autograd_tick(struct autograd *tape, const struct value *inputs, size_t count)
{
    tape->now++;
    for (size_t i = 0; i < count; i++)
        autograd_hold(tape, inputs[i].storage);
}

uint32_t autograd_bytes(struct autograd *tape, double bytes, enum bucket bucket)
{
    *ARRAY_PUSH(&tape->storages) =
        (struct storage){.bytes = bytes, .born = tape->now, .dies = tape->now, .bucket = bucket};
    return (uint32_t)tape->storages.count - 1;
}

uint32_t autograd_resident(struct autograd *tape, double bytes, enum bucket bucket)
{
    uint32_t storage = autograd_bytes(tape, bytes, bucket);
    autograd_storage(tape, storage)->born = 0;
    autograd_storage(tape, storage)->dies = TICK_FOREVER;
    return storage;
}

struct value autograd_tensor(struct autograd *tape, const char *made_by, struct extent extent,
                             enum dtype dtype)
{
    struct value value = {.extent = extent, .dtype = dtype};
    value.storage = autograd_bytes(tape, value_bytes(value), tape->bucket);
    struct storage *storage = autograd_storage(tape, value.storage);
    storage->made_by = made_by;
    storage->extent = extent;
    storage->dtype = dtype;
    return value;
}

void autograd_require_gradient(struct autograd *tape, struct value *value, bool is_weight)
{
    value->slot = (uint32_t)tape->slots.count;
    *ARRAY_PUSH(&tape->slots) = (struct slot){.elements = extent_elements(value->extent),
                                              .dtype = value->dtype,
                                              .is_weight = is_weight,
                                              .is_vector = value->extent.rank == 1};
}

void autograd_record(struct autograd *tape, const char *name, struct value *output,
                     struct node node)
{
    bool needed = false;
    for (size_t i = 0; i < NODE_MAX_INPUTS; i++)
        needed |= node.inputs[i].slot != 0;
    if (!needed || !tape->grad_enabled)
        return;
    autograd_require_gradient(tape, output, false);
    if (!tape->saving)
        return;
    for (size_t i = 0; i < NODE_MAX_SAVED; i++) {
        struct storage *saved = autograd_storage(tape, node.saved[i]);
        if (saved->saved_by)
            continue;
        saved->saved_by = name;
        saved->term = tape->term;
        saved->layer = tape->layer;
        if (saved->bucket == BUCKET_TEMPORARY)
            saved->bucket = BUCKET_ACTIVATION;
    }
    node.output = output->slot;
    node.bucket = tape->bucket;
    *ARRAY_PUSH(&tape->nodes) = node;
}

static uint32_t new_gradient(struct autograd *tape, const struct node *node,
                             const struct slot *slot, double elements, enum dtype dtype)
{
    double scale = slot->is_weight ? tape->weight_scale : 1;
    return autograd_bytes(tape, elements * dtype_size(dtype) * scale, node->bucket);
}

/* What the operator's own backward returns for an input, in the output's dtype. */
static uint32_t raw_gradient(struct autograd *tape, const struct node *node, size_t input)
{
    const struct slot *from = &tape->slots.items[node->output];
    const struct slot *to = &tape->slots.items[node->inputs[input].slot];
    enum flow flow = node->inputs[input].flow;
    if ((flow == FLOW_SAME && from->elements > 0) || flow == FLOW_SLICE)
        return from->gradient;
    if (flow == FLOW_PART && to->gradient)
        return 0;
    if (flow == FLOW_BROADCAST && from->elements > 0)
        return new_gradient(tape, node, from, from->elements, from->dtype);
    uint32_t gradient = new_gradient(tape, node, to, to->elements, from->dtype);
    autograd_storage(tape, gradient)->is_shared = flow == FLOW_NEW_VIEW;
    return gradient;
}

/* Summing many rows into one, as for a bias, PyTorch splits each column among thread blocks, which
 * meet in a buffer (ATen/native/cuda/Reduce.cuh). It aims to fill the GPU, here an A100. */
static double column_sum_buffer(double rows, double columns)
{
    enum {
        BLOCK_ROWS = 4,
        BLOCK_COLUMNS = 128,
        FEWEST_VALUES = 16,
        MOST_VALUES = 256
    };
    enum {
        RESIDENT_BLOCKS = 108 * 16
    };
    double values = ceil(rows / BLOCK_ROWS), grid = ceil(columns / BLOCK_COLUMNS);
    if (values < MOST_VALUES || grid > RESIDENT_BLOCKS)
        return 0;
    double blocks = fmax(fmin(ceil(RESIDENT_BLOCKS / grid), ceil(values / FEWEST_VALUES)),
                         ceil(values / MOST_VALUES));
    return sizeof(float) * columns * blocks * BLOCK_COLUMNS;
}

/* The engine sums a gradient down to its input's shape, and then casts it to its input's dtype. */
static uint32_t conform_gradient(struct autograd *tape, const struct node *node, size_t input,
                                 uint32_t gradient)
{
    const struct slot *from = &tape->slots.items[node->output];
    const struct slot *to = &tape->slots.items[node->inputs[input].slot];
    enum flow flow = node->inputs[input].flow;
    autograd_hold(tape, gradient);
    if ((flow == FLOW_BROADCAST || flow == FLOW_SAME) && to->elements < from->elements) {
        gradient = new_gradient(tape, node, to, to->elements, from->dtype);
        if (to->is_vector)
            autograd_bytes(tape, column_sum_buffer(from->elements / to->elements, to->elements),
                           BUCKET_TEMPORARY);
    }
    if (to->dtype != from->dtype)
        gradient = new_gradient(tape, node, to, to->elements, to->dtype);
    return gradient;
}

static void accumulate(struct autograd *tape, const struct node *node, size_t input,
                       uint32_t gradient)
{
    struct slot *slot = &tape->slots.items[node->inputs[input].slot];
    autograd_hold(tape, gradient);
    autograd_hold(tape, slot->gradient);
    if (!slot->gradient)
        slot->gradient = gradient;
    else if (autograd_storage(tape, slot->gradient)->is_shared)
        slot->gradient = new_gradient(tape, node, slot, slot->elements, slot->dtype);
}

static void hold_saved(struct autograd *tape, const struct node *node)
{
    for (size_t i = 0; i < NODE_MAX_SAVED; i++)
        autograd_hold(tape, node->saved[i]);
}

static void run_node(struct autograd *tape, const struct node *node)
{
    uint32_t incoming = tape->slots.items[node->output].gradient;
    uint32_t gradients[NODE_MAX_INPUTS] = {0};
    tape->now++;
    autograd_hold(tape, incoming);
    hold_saved(tape, node);
    if (node->scratch > 0)
        autograd_bytes(tape, node->scratch, BUCKET_TEMPORARY);
    if (node->workspace > 0)
        autograd_bytes(tape, node->workspace, BUCKET_WORKSPACE);
    for (size_t i = 0; i < NODE_MAX_INPUTS; i++)
        gradients[i] = node->inputs[i].slot ? raw_gradient(tape, node, i) : 0;

    tape->now++;
    autograd_hold(tape, incoming);
    if (!tape->recomputing)
        hold_saved(tape, node);
    for (size_t i = 0; i < NODE_MAX_INPUTS; i++)
        gradients[i] = gradients[i] ? conform_gradient(tape, node, i, gradients[i]) : 0;

    tape->now++;
    for (size_t i = 0; i < NODE_MAX_INPUTS; i++)
        if (gradients[i])
            accumulate(tape, node, i, gradients[i]);
}

void autograd_backward(struct autograd *tape, size_t first, size_t end)
{
    for (size_t i = end; i > first; i--)
        if (tape->slots.items[tape->nodes.items[i - 1].output].gradient)
            run_node(tape, &tape->nodes.items[i - 1]);
}

uint32_t autograd_peak(const struct autograd *tape, uint32_t first, uint32_t last,
                       enum bucket bucket)
{
    AUTO_FREE double *change = xcalloc((size_t)tape->now + 2, sizeof *change);
    ARRAY_FOREACH (storage, &tape->storages) {
        if (bucket != BUCKET_COUNT && storage->bucket != bucket)
            continue;
        change[storage->born] += storage->bytes;
        if (storage->dies <= tape->now)
            change[storage->dies + 1] -= storage->bytes;
    }
    double live = 0, most = -1;
    uint32_t peak = first;
    for (uint32_t tick = 0; tick <= last && tick <= tape->now; tick++) {
        live += change[tick];
        if (tick >= first && live > most) {
            most = live;
            peak = tick;
        }
    }
    return peak;
}

void autograd_live(const struct autograd *tape, uint32_t tick, double bytes[BUCKET_COUNT])
{
    memset(bytes, 0, BUCKET_COUNT * sizeof *bytes);
    ARRAY_FOREACH (storage, &tape->storages)
        if (storage->born <= tick && tick <= storage->dies)
            bytes[storage->bucket] += storage->bytes;
}
