/* Embedding tables whose gradients have every row, though a batch looks up few. */
#include <inttypes.h>
#include <string.h>

#include "report/analysis/findings/saving.h"
#include "report/analysis/theory/theory.h"
#include "report/read/shape_text.h"

#define LEAST_BYTES (64 * MIB)
#define LEAST_ROWS_PER_LOOKUP 10
/* Up to this many lookups, PyTorch's backward does not sort them, and so does not show them. */
#define MOST_UNSORTED_LOOKUPS 3072
/* Sparse gradients limit the choice of optimizer, so the tables must be half of the weights, and
 * the gain this part of the peak. */
#define PARTS_OF_PEAK 10

struct table {
    uint32_t shape;
    uint64_t lookups; /* in one backward pass, where that sorts them; else 0 */
    bool is_tied;     /* another operator gives it a dense gradient too */
};

struct tables {
    ARRAY(struct table) list;
    uint32_t stack; /* of a lookup */
    double share;   /* of the weights' bytes, in those that could be sparse */
};

static const char *operator_of(const struct context *context, uint32_t stack)
{
    return origin_of(context->device->origins, stack)->operator_name;
}

static bool is_lookup_backward(const struct context *context, uint32_t stack)
{
    const char *name = operator_of(context, stack);
    return !strncmp(name, "Embedding", strlen("Embedding")) && strstr(name, "Backward");
}

static struct table *find_table(const struct tables *tables, const struct context *context,
                                const struct shape *shape)
{
    ARRAY_FOREACH (table, &tables->list)
        if (shape_is_like(shape, context_shape(context, table->shape)))
            return table;
    return NULL;
}

static void add_table(struct tables *tables, const struct context *context, uint32_t number,
                      uint64_t lookups)
{
    const struct shape *shape = context_shape(context, number);
    if (shape->rank != 2 || !shape->elements ||
        !traits_weight_like(&context->device->theory->traits, shape))
        return;
    struct table *table = find_table(tables, context, shape) ?: ARRAY_PUSH(&tables->list);
    *table = (struct table){.shape = number, .lookups = MAX(table->lookups, lookups)};
}

/* A run that died may not have come to every table's gradient. */
static void add_listed_tables(struct tables *tables, const struct context *context)
{
    const struct inventory *inventory = context->device->model.inventory;
    if (!inventory || !context->died || !tables->list.count)
        return;
    ARRAY_FOREACH (weight, &inventory->tensors) {
        if (weight->role != TENSOR_WEIGHT || !weight->is_trained)
            continue;
        const struct listed_module *module = &inventory->modules.items[weight->module];
        if ((has_word(module->ancestry, "Embedding") ||
             has_word(module->ancestry, "EmbeddingBag")) &&
            !setting_number(module->settings, "sparse"))
            add_table(tables, context, weight->shape, 0);
    }
}

static void find_tables(struct tables *tables, const struct context *context)
{
    const struct sample *step = &context->device->theory->sample;
    uint64_t lookups = 0;
    ARRAY_FOREACH (block, &step->blocks) {
        const struct shape *shape = block_shape(step, block);
        if (!tables->stack && !strncmp(operator_of(context, block->stack), "embedding", 9))
            tables->stack = block->stack;
        if (!is_lookup_backward(context, block->stack))
            lookups = 0;
        else if (shape->dtype == DTYPE_INT64 || shape->dtype == DTYPE_INT32)
            lookups = MAX(lookups, shape->elements);
        else
            add_table(tables, context, block->shape, lookups);
    }
    if (context->died && is_lookup_backward(context, context->failure.stack))
        add_table(tables, context, context->failure.shape, lookups);
    add_listed_tables(tables, context);
    ARRAY_FOREACH (block, &step->blocks) {
        struct table *table =
            block->phase == PHASE_BACKWARD && block_origin(step, block)->evidence & SEEN_MATMUL
                ? find_table(tables, context, block_shape(step, block))
                : NULL;
        if (table)
            table->is_tied = true;
    }
}

static const struct table *sparse_table(const struct tables *tables, const struct context *context,
                                        uint32_t shape)
{
    const struct table *table = find_table(tables, context, context_shape(context, shape));
    return table && !table->is_tied &&
                   context_shape(context, table->shape)->dims[0] / LEAST_ROWS_PER_LOOKUP >=
                       (table->lookups ?: MOST_UNSORTED_LOOKUPS)
               ? table
               : NULL;
}

/* Optimizers of sparse gradients keep dense state, and work on the rows that were looked up. */
static uint64_t with_sparse_gradients(const void *cure, const struct context *context,
                                      const struct live_block *block)
{
    const struct tables *tables = cure;
    if (block->verdict == VERDICT_OPTIMIZER_SCRATCH && !block->shape)
        return (uint64_t)((double)block->bytes * (1 - tables->share));
    bool shrinks = block->bucket == BUCKET_GRADIENT || block->bucket == BUCKET_TEMPORARY ||
                   is_lookup_backward(context, block->stack);
    const struct table *table = shrinks ? sparse_table(tables, context, block->shape) : NULL;
    return table ? block->bytes / context_shape(context, table->shape)->dims[0] * table->lookups
                 : block->bytes;
}

static void report(const struct context *context, struct tables *tables)
{
    uint64_t in_tables = 0, count = 0;
    const struct table *largest = NULL;
    ARRAY_FOREACH (holding, &context->worst->holdings) {
        const struct table *table = sparse_table(tables, context, holding->block.shape);
        if (!table || holding->block.bucket != BUCKET_PARAMETER)
            continue;
        largest = largest ?: table;
        in_tables += holding->bytes;
        count += holding->count;
    }
    uint64_t weights = context->worst->mark.buckets[BUCKET_PARAMETER];
    if (!largest || in_tables < LEAST_BYTES || in_tables < weights / 2)
        return;
    tables->share = (double)in_tables / (double)MAX(weights, in_tables);
    uint64_t saving = peak_saving(context, with_sparse_gradients, tables);
    if (!is_share_of_peak(context, saving, PARTS_OF_PEAK))
        return;
    struct finding *finding = finding_add(context, saving, tables->stack);
    finding->estimated = true;
    AUTO_FREE char *used = largest->lookups ? xasprintf("about %" PRIu64, largest->lookups) : NULL;
    finding->summary =
        xasprintf("%" PRIu64
                  " embedding table%s (%s) get%s a gradient for every row, though a batch looks up "
                  "%s of them.%s",
                  count, count == 1 ? "" : "s", SHAPE(context->device->catalog, largest->shape),
                  count == 1 ? "s" : "", used ?: "few", saving_caveat(context));
    finding->advice = xasprintf(
        "Make each table with `sparse=True`. %s",
        context->device->model.evidence & SEEN_ADAM
            ? "Adam does not take sparse gradients: give the tables to `torch.optim.SparseAdam`."
            : "SGD, Adagrad and SparseAdam take sparse gradients, without weight decay.");
    finding_set(finding, "tables", count);
}

DETECTOR(dense_embedding)
{
    const struct model *model = &context->device->model;
    if (model->evidence & (SEEN_TRANSFORMERS | SEEN_FSDP | SEEN_DEEPSPEED) ||
        !context->device->theory->traits.trains)
        return;
    struct tables tables = {0};
    find_tables(&tables, context);
    if (tables.list.count)
        report(context, &tables);
    ARRAY_FREE(&tables.list);
}
