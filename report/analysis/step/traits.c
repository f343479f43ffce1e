#include "report/analysis/step/traits.h"

#include <math.h>
#include <string.h>

#include "report/analysis/core/location.h"
#include "report/analysis/formula/state.h"
#include "report/read/inventory.h"

/* The first class that an optimizer descends from decides. */
static const struct {
    const char *class_name;
    enum optimizer optimizer;
} optimizer_classes[] = {
    {"Adam8bit", OPTIMIZER_ADAM8BIT},
    {"AdamW8bit", OPTIMIZER_ADAM8BIT},
    {"PagedAdam8bit", OPTIMIZER_ADAM8BIT},
    {"PagedAdamW8bit", OPTIMIZER_ADAM8BIT},
    {"Adafactor", OPTIMIZER_ADAFACTOR},
    {"AdamW", OPTIMIZER_ADAMW},
    {"Adam", OPTIMIZER_ADAM},
    {"RMSprop", OPTIMIZER_RMSPROP},
    {"Adagrad", OPTIMIZER_ADAGRAD},
    {"SGD", OPTIMIZER_SGD},
};

struct extent extent_of(const struct shape *shape)
{
    if (shape->rank < 1)
        return EXTENT(dtype_size(shape->dtype) ? shape->requested / dtype_size(shape->dtype) : 0);
    int merged = less_or_zero(shape->rank, EXTENT_MAX_RANK);
    struct extent extent = {shape->rank - merged, {1, 1, 1, 1}};
    for (int i = 0; i < shape->rank; i++)
        extent.dims[less_or_zero(i, merged)] *= shape->dims[i];
    return extent;
}

bool shape_is_like(const struct shape *shape, const struct shape *weight)
{
    return shape->rank >= 1 && weight->rank == shape->rank && weight->elements == shape->elements &&
           (weight->dims[0] == shape->dims[0] || weight->dims[0] == shape->dims[shape->rank - 1]);
}

bool traits_weight_like(const struct traits *traits, const struct shape *shape)
{
    ARRAY_FOREACH (group, &traits->weights)
        if (shape_is_like(shape, group->shape))
            return true;
    return false;
}

static void add_to_group(weight_groups *groups, const struct shape *shape, uint64_t count)
{
    ARRAY_FOREACH (group, groups)
        if (group->shape == shape) {
            group->count += count;
            return;
        }
    *ARRAY_PUSH(groups) = (struct weight_group){shape, count};
}

static uint64_t group_elements(const struct weight_group *group)
{
    return group->count * (uint64_t)extent_elements(extent_of(group->shape));
}

static void list_trained(struct traits *traits, const struct device_report *device)
{
    /* Keras gives an optimizer its weights only when it builds it. */
    bool any_optimized = false;
    ARRAY_FOREACH (optimizer, &device->model.inventory->optimizers)
        any_optimized |= optimizer->elements > 0;
    ARRAY_FOREACH (tensor, &device->model.inventory->tensors)
        if (tensor->role == TENSOR_WEIGHT && tensor->is_trained && !tensor->is_repeat &&
            tensor->device == device->info->index && (tensor->is_optimized || !any_optimized))
            add_to_group(&traits->trained, &device->catalog->shapes.items[tensor->shape], 1);
}

/* A graph frees each gradient as it goes, and a compiled function may hold its state twice. But
 * both have all their variables when a step begins. */
static uint32_t stock_time(const struct device_report *device, uint32_t usual)
{
    return device->info->framework->names_work && device->model.steps ? 0 : usual;
}

/* An optimizer that runs in backward's hooks leaves none. */
static bool keeps_gradients(const struct sample *sample)
{
    ARRAY_FOREACH (block, &sample->blocks)
        if (block->bucket == BUCKET_GRADIENT)
            return true;
    return false;
}

/* Takes stock at the end of backward, when all gradients are there, or else of the last forward. */
static void count_weights(struct traits *traits, const struct device_report *device,
                          const struct sample *sample)
{
    bool shows_gradients = sample->whole && !device->info->framework->names_work &&
                           (keeps_gradients(sample) || !device->model.inventory);
    bool listed = traits->trains && !shows_gradients && device->model.inventory;
    if (listed)
        list_trained(traits, device);
    uint64_t by_dtype[DTYPE_COUNT] = {0}, all = 0;
    uint32_t time = stock_time(device, sample->backward_end ?: sample->last_allocation);
    ARRAY_FOREACH (block, &sample->blocks) {
        const struct shape *shape = model_weight_shape(&device->model, block->shape);
        if (block->is_stale)
            continue;
        if (block->bucket == BUCKET_GRADIENT && block_is_live(block, time) && shows_gradients)
            add_to_group(&traits->trained, shape, 1);
        if (block->bucket != BUCKET_PARAMETER || !block_is_live(block, time))
            continue;
        add_to_group(&traits->weights, shape, 1);
        by_dtype[shape->dtype] += block->bytes;
        all += block->bytes;
    }
    for (int dtype = 0; dtype < DTYPE_COUNT; dtype++)
        if (dtype_is_floating(dtype) &&
            by_dtype[dtype] > (traits->dtype ? by_dtype[traits->dtype] : 0))
            traits->dtype = dtype;
    ARRAY_FOREACH (group, &traits->weights) {
        traits->parameters += group_elements(group);
        traits->parameter_bytes += group->count * group->shape->requested;
        if (traits->trains && !shows_gradients && !listed && dtype_is_floating(group->shape->dtype))
            add_to_group(&traits->trained, group->shape, group->count);
    }
    ARRAY_FOREACH (group, &traits->trained) {
        traits->trained_parameters += group_elements(group);
        traits->trained_bytes += group->count * group->shape->requested;
    }

    /* Embeddings and norms stay unquantized, and can be most of a small model. */
    if (by_dtype[DTYPE_UINT8] + by_dtype[DTYPE_INT8] > all / 20)
        traits->job.weight_bits = by_dtype[DTYPE_UINT8] > by_dtype[DTYPE_INT8] ? 4 : 8;
    traits->has_shapes = all && by_dtype[DTYPE_UNKNOWN] <= all / 100;
    if (traits->sharded)
        traits->count_hidden = "this GPU holds only a shard of the weights";
    else if (!all)
        traits->count_hidden = "no block was recognised as a weight";
    else if (by_dtype[DTYPE_UNKNOWN] > all / 100)
        traits->count_hidden = "the weights' shapes and dtypes were not recorded";
    else if (traits->job.weight_bits)
        traits->count_hidden = "the weights are quantized";
}

/* `best` is the earliest row that any class has matched so far. */
static void read_optimizer_class(struct traits *traits, const char *ancestry, size_t *best)
{
    traits->is_paged |= strstr(ancestry, " Paged") != NULL;
    for (size_t i = 0; i < *best; i++)
        if (has_word(ancestry, optimizer_classes[i].class_name)) {
            traits->job.optimizer = optimizer_classes[ *best = i].optimizer;
            traits->optimizer_known = true;
        }
}

/* An optimizer that has yet to take a step has left no frame and no state, but has its options. */
static void read_listed_optimizer(struct traits *traits, const struct inventory *inventory)
{
    const struct listed_optimizer *largest = NULL;
    ARRAY_FOREACH (optimizer, &inventory->optimizers)
        if (!largest || optimizer->elements > largest->elements)
            largest = optimizer;
    if (!largest)
        return;
    struct job *job = &traits->job;
    const json_t *settings = largest->settings;
    size_t best = COUNT_OF(optimizer_classes);
    read_optimizer_class(traits, largest->ancestry, &best);
    traits->is_paged |= setting_number(settings, "is_paged") > 0;
    if (job->optimizer == OPTIMIZER_SGD && setting_number(settings, "momentum") > 0)
        job->optimizer = OPTIMIZER_MOMENTUM;
    if (setting_number(settings, "amsgrad") > 0 && job->optimizer != OPTIMIZER_ADAM8BIT)
        job->optimizer = OPTIMIZER_AMSGRAD;
    if (setting_number(settings, "fused") > 0)
        job->optimizer_kernel = KERNEL_FUSED;
    else if (json_is_false(json_object_get(settings, "foreach")))
        job->optimizer_kernel = KERNEL_LOOP;
}

static void read_optimizer_frames(struct traits *traits, const struct catalog *catalog)
{
    size_t best = COUNT_OF(optimizer_classes);
    ARRAY_FOREACH (frame, &catalog->frames) {
        if (!strncmp(frame->function, "_multi_tensor_", strlen("_multi_tensor_")))
            traits->job.optimizer_kernel = KERNEL_FOREACH;
        if (!strncmp(frame->function, "_single_tensor_", strlen("_single_tensor_")))
            traits->job.optimizer_kernel = KERNEL_LOOP;
        if (has_word(frame->self_ancestry, "Optimizer"))
            read_optimizer_class(traits, frame->self_ancestry, &best);
    }
}

/* The class says which optimizer it is, but not its options; its state says the rest. */
static void read_optimizer(struct traits *traits, const struct sample *sample,
                           const struct device_report *device)
{
    const struct inventory *inventory = device->model.inventory;
    uint32_t time = stock_time(device, sample->last_allocation);
    struct job *job = &traits->job;
    uint64_t own_state = 0, scratch = 0;
    read_optimizer_frames(traits, sample->catalog);
    if (inventory)
        read_listed_optimizer(traits, inventory);
    ARRAY_FOREACH (block, &sample->blocks) {
        if (block->phase == PHASE_OPTIMIZER && block->bucket == BUCKET_TEMPORARY)
            scratch += block_request(sample, block);
        if (block->bucket != BUCKET_OPTIMIZER || block->is_stale || !block_is_live(block, time))
            continue;
        traits->state_bytes += block_request(sample, block);
        if (block->verdict != VERDICT_IDLE_COPY &&
            (block->verdict != VERDICT_PARAMETER_TWIN || !job->optimizer))
            own_state += block_request(sample, block);
    }
    if (!traits->trained_bytes || (!sample->whole && !traits->state_bytes))
        return;
    double states = round((double)own_state / (double)traits->trained_bytes);
    if (job->optimizer == OPTIMIZER_SGD && states >= 1)
        job->optimizer = OPTIMIZER_MOMENTUM;
    else if (!job->optimizer && states <= 2)
        job->optimizer =
            (enum optimizer[]){OPTIMIZER_SGD, OPTIMIZER_MOMENTUM, OPTIMIZER_ADAM}[(int)states];
    if (!job->optimizer_kernel && sample->whole && !sample->projected)
        job->optimizer_kernel = scratch > traits->trained_bytes / 2 ? KERNEL_LOOP : KERNEL_FUSED;
}

/* The shape that forward allocates most often, among those of rank `rank` or more. With a `width`,
 * among [batch, sequence, width] only. */
static const struct shape *usual_shape(const struct sample *sample, int rank, uint64_t width)
{
    AUTO_FREE uint32_t *votes = xcalloc(sample->catalog->shapes.count, sizeof *votes);
    uint32_t best = 0;
    ARRAY_FOREACH (block, &sample->blocks) {
        const struct shape *shape = block_shape(sample, block);
        bool in_pass = block->phase == PHASE_FORWARD || block->phase == PHASE_INFERENCE;
        bool fits = width ? shape->rank == 3 && shape->dims[2] == width : shape->rank >= rank;
        if (in_pass && fits && block->bucket == BUCKET_ACTIVATION && !block->projected &&
            ++votes[block->shape] > votes[best])
            best = block->shape;
    }
    return best ? &sample->catalog->shapes.items[best] : NULL;
}

/* A recurrent layer's last state is [layers, batch, width], whichever way its input lies. */
static uint64_t batch_of_recurrence(const struct sample *sample)
{
    const struct shape *state = NULL;
    ARRAY_FOREACH (block, &sample->blocks) {
        const struct shape *shape = block_shape(sample, block);
        bool in_pass = block->phase == PHASE_FORWARD || block->phase == PHASE_INFERENCE;
        if (in_pass && shape->rank == 3 && !block->projected &&
            has_word(" LSTM GRU RNN ", block_origin(sample, block)->module_class) &&
            (!state || shape->elements < state->elements))
            state = shape;
    }
    return state ? state->dims[1] : 0;
}

/* Rows that a model gathers for itself, as for a graph's edges, are no samples. */
static bool rows_are_gathered(const struct sample *sample, uint64_t rows)
{
    ARRAY_FOREACH (block, &sample->blocks) {
        const struct shape *shape = block_shape(sample, block);
        const struct origin *origin = block_origin(sample, block);
        if (block->born && shape->rank >= 2 && shape->dims[0] == rows)
            return origin->evidence & SEEN_MODULE_CALL &&
                   has_word(" index index_Tensor index_select ", origin->operator_name);
    }
    return false;
}

/* A model may fold windows or frames into its batch, or put the sequence first. Then the largest
 * input tells the batch. It does not where the loop itself cuts that input into parts. A
 * compiled step has no `usual` shape, and shows its inputs alone. */
static uint64_t batch_of(const struct sample *sample, const struct shape *usual)
{
    const struct shape *input = NULL;
    bool is_compiled = false;
    ARRAY_FOREACH (block, &sample->blocks) {
        const struct shape *shape = block_shape(sample, block);
        is_compiled |= block->phase == PHASE_COMPILED;
        /* The copy that a reshape makes still has the dimensions that it is to fold. */
        if (block->verdict == VERDICT_BATCH &&
            !stack_passes_through(sample->catalog, block->stack, "reshape") && shape->rank >= 2 &&
            shape->elements && (!input || shape->requested > input->requested))
            input = shape;
    }
    if (!usual)
        return is_compiled && input ? input->dims[0] : 0;
    if (rows_are_gathered(sample, usual->dims[0]))
        return 0;
    uint64_t recurrent = batch_of_recurrence(sample);
    /* The layer may run over each frame or sentence of a sample. */
    if (recurrent && !(input && recurrent % input->dims[0] == 0 && input->dims[1] != recurrent))
        return recurrent;
    bool is_hidden = input && (usual->dims[0] % input->dims[0] == 0 ||
                               (usual->rank == 3 && usual->dims[1] == input->dims[0]));
    return is_hidden ? input->dims[0] : usual->dims[0];
}

/* The encoder runs first. Until the decoder has run, only its labels show their length. */
static void read_both_sequences(struct job *job, const struct sample *sample,
                                const struct model_config *model)
{
    uint64_t first = 0, other = 0;
    ARRAY_FOREACH (block, &sample->blocks) {
        const struct shape *shape = block_shape(sample, block);
        if (!first && block->phase == PHASE_FORWARD && shape->rank == 3 &&
            shape->dims[0] == job->batch && shape->dims[2] == model->hidden)
            first = shape->dims[1];
    }
    ARRAY_FOREACH (block, &sample->blocks) {
        const struct shape *shape = block_shape(sample, block);
        if (shape->dtype == DTYPE_INT64 && shape->rank == 2 && shape->dims[0] == job->batch &&
            shape->dims[1] != first && !block->module &&
            block_is_live(block, sample->forward_start))
            other = shape->dims[1];
    }
    job->sequence = first ?: job->sequence;
    job->target_sequence = first ? other : 0;
}

static void read_batch(struct job *job, const struct sample *sample,
                       const struct model_config *model)
{
    const struct shape *shape = model ? usual_shape(sample, 3, model->hidden)
                                      : usual_shape(sample, 3, 0) ?: usual_shape(sample, 2, 0);
    job->batch = shape && model ? shape->dims[0] : batch_of(sample, shape);
    job->sequence = shape && model ? shape->dims[1] : 0;
    if (job->sequence && model->decoder_layers)
        read_both_sequences(job, sample, model);
}

static void read_passes(struct traits *traits, const struct sample *sample)
{
    struct job *job = &traits->job;
    uint32_t last_forward = 0;
    uint64_t saved[DTYPE_COUNT] = {0};
    bool sees_operators = false, fused = false;
    ARRAY_FOREACH (block, &sample->blocks) {
        const struct shape *shape = block_shape(sample, block);
        const char *operator_name = block_origin(sample, block)->operator_name;
        sees_operators |= operator_name[0] != '\0';
        fused |= strstr(operator_name, "scaled_dot_product") || strcasestr(operator_name, "flash");
        if (block->bucket == BUCKET_WEIGHT_CAST && dtype_size(shape->dtype) == 2)
            traits->autocast = shape->dtype;
        if (block->bucket == BUCKET_ACTIVATION)
            saved[shape->dtype] += block->bytes;
        if (block->bucket == BUCKET_WORKSPACE &&
            block_request(sample, block) > job->workspace_bytes)
            job->workspace_bytes = block_request(sample, block);
        if (block->bucket == BUCKET_OUTPUT && !block->born && shape->rank >= 2 &&
            block->dies > sample->forward_start)
            job->keep_outputs = true;
        if (block->phase == PHASE_FORWARD && block->born < sample->backward_end)
            last_forward = block->born;
    }
    /* A gradient that lasts through a forward pass and its backward is being added to. */
    uint64_t held = 0;
    ARRAY_FOREACH (block, &sample->blocks)
        if (block->bucket == BUCKET_GRADIENT && !block->is_stale && block->born < last_forward &&
            block->dies > sample->backward_end)
            held += block_request(sample, block);
    job->accumulation = held > traits->trained_bytes / 2;
    if (sees_operators)
        job->attention = fused ? ATTENTION_FUSED : ATTENTION_EAGER;
    job->gathers_fp32 = job->casts_halves = traits->autocast;
    /* FSDP's policy and compiled code cast the weights in ways of their own. */
    enum dtype half = saved[DTYPE_FP16] > saved[DTYPE_BF16] ? DTYPE_FP16 : DTYPE_BF16;
    if (!traits->autocast && traits->dtype == DTYPE_FP32 && saved[half] > saved[DTYPE_FP32] / 10)
        traits->autocast = half;
    if (traits->dtype == DTYPE_BF16 || traits->dtype == DTYPE_FP16)
        job->precision = traits->dtype == DTYPE_BF16 ? PRECISION_BF16 : PRECISION_FP16;
    else if (traits->dtype == DTYPE_FP32)
        job->precision = traits->autocast ? PRECISION_AMP : PRECISION_FP32;
}

/* A first forward pass has not shown that yet, but the line that calls the model does. */
static bool call_keeps_result(const struct device_report *device, uint32_t stack)
{
    uint32_t entry = origin_of(device->origins, stack)->entry;
    uint32_t caller = stack_caller(device->catalog, entry);
    if (!entry || origin_of(device->origins, caller)->user != caller)
        return false;
    /* `out = model(x)` and `logits, loss = model(x, y)`, but not `loss = f(model(x), y)`. */
    const char *text = code_line_of(device->source, stack_frame(device->catalog, caller)).text;
    size_t length = strcspn(text, "=(:");
    if (text[length] != '=' || text[length + 1] == '=' || strchr(text, ';'))
        return false;
    AUTO_FREE char *names = xasprintf("%.*s", (int)length, text);
    return strchr(names, ',') || !strcasestr(names, "loss");
}

/* Keras's, which a compiled function's blocks would not show. */
static void read_policy(struct traits *traits, const struct inventory *inventory)
{
    if (!inventory || traits->dtype != DTYPE_FP32)
        return;
    ARRAY_FOREACH (module, &inventory->modules) {
        const char *dtype = json_string_value(json_object_get(module->settings, "compute_dtype"));
        if (dtype && strstr(dtype, "float16"))
            traits->autocast = dtype[0] == 'b' ? DTYPE_BF16 : DTYPE_FP16;
    }
}

void traits_init(struct traits *traits, const struct device_report *device,
                 const struct sample *sample, const struct model_config *model)
{
    uint64_t evidence = device->model.evidence;
    int ranks = device->source->run.world_size;
    *traits = (struct traits){
        .trains = device->model.backward_passes > 0 || sample->backward_start ||
                  (!sample->whole && sample->forward_start),
        .sharded = evidence & SEEN_FSDP,
    };
    struct job *job = &traits->job;
    job->inference = !traits->trains;
    job->checkpointing = traits->trains && evidence & (SEEN_RECOMPUTE | SEEN_CHECKPOINT);
    if (evidence & (SEEN_FSDP | SEEN_DDP) && ranks > 1) {
        job->gpus = (uint64_t)ranks;
        job->shard = evidence & SEEN_FSDP ? SHARD_FSDP : SHARD_NONE;
    }
    /* DeepSpeed's flat buffers hide which weights are whole here. */
    traits->sharded |= evidence & SEEN_DEEPSPEED && ranks > 1;
    count_weights(traits, device, sample);
    read_optimizer(traits, sample, device);
    read_batch(job, sample, model);
    read_policy(traits, device->model.inventory);
    read_passes(traits, sample);
    for (size_t i = sample->blocks.count;
         sample->has_request && !sample->backward_start && i-- > 0;)
        if (sample->blocks.items[i].module) {
            job->keep_outputs |= call_keeps_result(device, sample->blocks.items[i].stack);
            break;
        }
}

void traits_deinit(struct traits *traits)
{
    ARRAY_FREE(&traits->weights);
    ARRAY_FREE(&traits->trained);
}
