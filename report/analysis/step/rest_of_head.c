#include "report/analysis/step/rest_of_head.h"

#include <string.h>

#include "report/analysis/formula/estimate.h"
#include "report/analysis/step/projection.h"

/* A pooler, a transform and the logits: BERT's head has three. */
#define MOST_MATRICES_IN_HEAD 3

static const struct shape *matrix_of(const struct sample *draft, const struct listed_tensor *tensor)
{
    const struct shape *shape = &draft->catalog->shapes.items[tensor->shape];
    return tensor->role == TENSOR_WEIGHT && !tensor->is_adapter && shape->rank >= 2 ? shape : NULL;
}

static bool is_in(const struct inventory *inventory, const struct listed_tensor *tensor,
                  const char *class_name)
{
    return has_word(inventory->modules.items[tensor->module].ancestry, class_name);
}

static bool is_rows_of(const struct sample *draft, const struct sample_block *block, uint64_t width)
{
    const struct shape *shape = block_shape(draft, block);
    return block->bucket != BUCKET_WEIGHT_CAST && shape->rank >= 2 && width &&
           shape->dims[shape->rank - 1] == width && dtype_is_floating(shape->dtype);
}

/* The block that this linear layer gave, or 0. */
static size_t result_of(const struct sample *draft, size_t first, const struct inventory *inventory,
                        const struct listed_tensor *weight)
{
    for (size_t i = draft->blocks.count; i-- > first;) {
        const struct sample_block *block = &draft->blocks.items[i];
        if (block_module_index(inventory, block) == weight->module &&
            (block->verdict == VERDICT_MODEL_OUTPUT ||
             is_rows_of(draft, block, matrix_of(draft, weight)->dims[0])))
            return i;
    }
    return 0;
}

/* The latest module to make what a weight could be applied to: the most rows that it made, or 0. */
static uint64_t rows_for(const struct sample *draft, size_t first, const struct shape *weight)
{
    uint64_t rows = 0;
    uint32_t module = 0;
    for (size_t i = draft->blocks.count; i-- > first;) {
        const struct sample_block *block = &draft->blocks.items[i];
        const struct shape *shape = block_shape(draft, block);
        if (rows && block->module != module)
            break;
        if (is_rows_of(draft, block, weight->dims[1]) && !shape_is_like(shape, weight))
            rows = MAX(rows, shape->elements / weight->dims[1]);
        module = block->module;
    }
    return rows;
}

/* A model of tokens that ends with its layers has its logits from the table, or from elsewhere. */
static bool lacks_head(const struct sample *draft, const struct inventory *inventory,
                       const struct listed_module *root)
{
    bool has_table = false, ends_in_layer = true;
    for (uint32_t i = root->first_tensor; i < root->end_tensor; i++) {
        const struct listed_tensor *tensor = &inventory->tensors.items[i];
        if (!matrix_of(draft, tensor))
            continue;
        has_table |= is_in(inventory, tensor, "Embedding");
        ends_in_layer = inventory_layer(inventory, &inventory->modules.items[tensor->module]);
    }
    return has_table && ends_in_layer;
}

bool forward_add_head(struct sample *draft, size_t first, uint32_t reached,
                      const struct inventory *inventory, const struct traits *traits)
{
    if (reached == NOT_LISTED)
        return false;
    const struct listed_module *root = inventory_root(inventory, reached);
    const struct listed_tensor *head[MOST_MATRICES_IN_HEAD];
    size_t matrices = 0;
    for (uint32_t i = root->first_tensor; i < root->end_tensor; i++) {
        const struct listed_tensor *tensor = &inventory->tensors.items[i];
        if (tensor->module < reached || !matrix_of(draft, tensor))
            continue;
        bool is_linear = is_in(inventory, tensor, "Linear") && matrix_of(draft, tensor)->rank == 2;
        if (tensor->module == reached && (!is_linear || result_of(draft, first, inventory, tensor)))
            continue;
        if (!is_linear || matrices == MOST_MATRICES_IN_HEAD)
            return false;
        head[matrices++] = tensor;
    }
    if (!matrices)
        return !lacks_head(draft, inventory, root);
    double rows = (double)rows_for(draft, first, matrix_of(draft, head[0]));
    double size = dtype_size(traits->autocast ?: traits->dtype);
    for (size_t i = 0; i < matrices; i++) {
        const struct shape *weight = matrix_of(draft, head[i]);
        uint32_t module = inventory->modules.items[head[i]->module].number;
        if (traits->autocast && weight->dtype == DTYPE_FP32 && head[i]->module != reached)
            projection_add_saved(draft, (double)weight->elements * size, VERDICT_AUTOCAST_WEIGHT,
                                 module);
        projection_add_saved(draft, rows * (double)weight->dims[0] * size,
                             i + 1 == matrices ? VERDICT_MODEL_OUTPUT : VERDICT_SAVED, module);
    }
    return rows > 0;
}

static bool is_of_cross_entropy(const struct sample *draft, const struct sample_block *block)
{
    const char *name = block_origin(draft, block)->operator_name;
    return strstr(name, "cross_entropy") || strstr(name, "log_softmax") || !strcmp(name, "to");
}

/* The last of the model's weights that is a matrix, if that is a linear layer's; else NULL. */
static const struct listed_tensor *last_linear(const struct sample *draft,
                                               const struct inventory *inventory, uint32_t reached)
{
    const struct listed_module *root = inventory_root(inventory, reached);
    for (uint32_t i = root->end_tensor; i-- > root->first_tensor;) {
        const struct listed_tensor *tensor = &inventory->tensors.items[i];
        if (matrix_of(draft, tensor))
            return is_in(inventory, tensor, "Linear") ? tensor : NULL;
    }
    return NULL;
}

void forward_add_loss(struct sample *draft, size_t first, uint32_t reached,
                      const struct inventory *inventory, const struct traits *traits)
{
    const struct listed_tensor *weight =
        reached == NOT_LISTED ? NULL : last_linear(draft, inventory, reached);
    size_t logits = weight ? result_of(draft, first, inventory, weight) : 0;
    if (!logits)
        return;
    uint64_t bytes = block_request(draft, &draft->blocks.items[logits]);
    size_t end = draft->blocks.count;
    for (size_t i = logits + 1; i < end; i++) {
        const struct sample_block *block = &draft->blocks.items[i];
        if (block->bucket != BUCKET_WORKSPACE && block_request(draft, block) >= bytes &&
            !is_of_cross_entropy(draft, block))
            return;
    }
    for (size_t i = logits + 1; i < end; i++)
        if (block_is_held(&draft->blocks.items[i]) &&
            block_request(draft, &draft->blocks.items[i]) >= bytes)
            projection_free(draft, i);

    /* transformers' decoders go to fp32 first. Autocast does so between log_softmax and the loss.
     */
    bool widens = strstr(inventory_root(inventory, reached)->class_name, "ForCausalLM");
    double elements = (double)bytes / MAX(dtype_size(traits->autocast ?: traits->dtype), 1);
    if (!widens)
        projection_add_saved(draft, (double)bytes, VERDICT_LOSS, 0);
    if (widens || traits->autocast)
        projection_add_saved(draft, elements * dtype_size(DTYPE_FP32), VERDICT_LOSS, 0);
    struct sample_block *result = &draft->blocks.items[logits];
    result->verdict = VERDICT_MODEL_OUTPUT;
    result->bucket = BUCKET_OUTPUT;
    result->roles = 0;
    if (block_is_held(result) && !traits->job.keep_outputs)
        projection_free(draft, logits);
}
