#include "report/analysis/advice/remedy.h"

#include <inttypes.h>

#include "report/analysis/core/cures.h"
#include "report/base/memory.h"
#include "report/model/evidence.h"

static void word_fused(struct remedy *remedy, const struct subject *subject)
{
    const char *name = subject->optimizer_class ?: "the optimizer";
    AUTO_FREE char *option = xasprintf("fused=True to %s", name);
    remedy->title = xstrdup("a fused optimizer");
    if (subject->optimizer == OPTIMIZER_ADAMW)
        remedy->words = cure_words(CURE_FUSED_ARGUMENT, subject->evidence, NULL);
    remedy->words = remedy->words ?: cure_words(CURE_OPTIMIZER_OPTION, subject->evidence, option);
    remedy->cost = "Nothing: it updates in place, and is usually faster.";
}

static void word_expandable(struct remedy *remedy, const struct subject *subject)
{
    (void)subject;
    remedy->title = xstrdup("expandable segments");
    remedy->words = xstrdup("export PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True");
    remedy->cost = "Nothing: the same tensors leave smaller gaps in the cache.";
}

static void word_loss(struct remedy *remedy, const struct subject *subject)
{
    AUTO_FREE char *parts = xasprintf("%" PRIu64, remedy->amount);
    remedy->title = xasprintf("the loss in %s slices", parts);
    remedy->words = cure_words(CURE_LOSS_IN_PARTS, subject->evidence, parts);
    remedy->cost = "A little slower, as the output layer runs twice. The logits are never whole.";
}

static void word_accumulation(struct remedy *remedy, const struct subject *subject)
{
    uint64_t parts = remedy->amount, batch = part_of_batch(subject->batch, parts);
    uint64_t passes = parts * MAX(subject->accumulation, 1);
    if (subject->inference) {
        remedy->title = xasprintf("each batch in %" PRIu64 " parts", parts);
        remedy->words =
            xasprintf("batches of %" PRIu64 " in place of %" PRIu64, batch, subject->batch);
        remedy->cost = "Slower, as each part fills the GPU less.";
        return;
    }
    remedy->title = parts == 2 ? xstrdup("half the batch, accumulated")
                               : xasprintf("1/%" PRIu64 " of the batch, accumulated", parts);
    AUTO_FREE char *size = xasprintf("%" PRIu64, batch), *count = xasprintf("%" PRIu64, passes);
    remedy->words = cure_words_with(CURE_ACCUMULATION, subject->evidence, size, count);
    remedy->cost = subject->mixes_samples
                       ? "Slower, and results change: batch norm sees fewer samples at a time."
                       : "Slower, and a loss that compares samples sees fewer of them.";
    if (subject->mixes_samples)
        remedy->brief_cost = "time, batch norm";
}

static char *checkpointing_words(const struct subject *subject, uint64_t layers, bool is_all)
{
    if (subject->checkpointing_words && is_all)
        return xstrdup(subject->checkpointing_words);
    AUTO_FREE char *count = xasprintf("%" PRIu64, layers);
    AUTO_FREE char *first =
        xasprintf("%s%s%s%s%s", layers > 1 ? count : "", layers > 1 ? " layers" : "layer",
                  subject->layer ? " (" : "", subject->layer ?: "", subject->layer ? ")" : "");
    char *words = is_all ? cure_words(CURE_CHECKPOINTING, subject->evidence, NULL)
                         : cure_words(CURE_FIRST_LAYERS, subject->evidence, first);
    if (words)
        return words;
    if (subject->layer)
        return xasprintf("call each %s through torch.utils.checkpoint.checkpoint", subject->layer);
    return xasprintf("torch.utils.checkpoint on %s equal parts of the forward pass", count);
}

static void word_checkpointing(struct remedy *remedy, const struct subject *subject)
{
    uint64_t all = subject->most.of[CHANGE_CHECKPOINTING];
    bool is_all = remedy->amount >= all;
    remedy->words = checkpointing_words(subject, remedy->amount, is_all);
    if (!is_all) {
        remedy->title =
            xasprintf("checkpointing %" PRIu64 " of %" PRIu64 " layers", remedy->amount, all);
        remedy->cost = "Slower, as those layers' forward pass runs twice.";
    } else if (subject->has_some_checkpointing) {
        AUTO_FREE char *words = remedy->words;
        remedy->title = xstrdup("full checkpointing");
        remedy->words = xasprintf("%s, in place of the selective checkpointing", words);
        remedy->cost = "Slower, as all of the forward pass runs twice.";
    } else {
        remedy->title = xstrdup("gradient checkpointing");
        remedy->cost = "A step takes roughly 20% longer, as the forward pass runs twice.";
    }
}

static void word_precision(struct remedy *remedy, const struct subject *subject)
{
    remedy->title = xstrdup("mixed precision");
    remedy->words =
        cure_words(subject->lacks_bf16 ? CURE_FP16 : CURE_BF16, subject->evidence, NULL);
    remedy->cost = "Usually faster. Products round to 16 bits, so results change slightly.";
}

static const char *half_dtype(const struct subject *subject)
{
    return subject->lacks_bf16 ? "torch.float16" : "torch.bfloat16";
}

static void word_16_bits(struct remedy *remedy, const struct subject *subject)
{
    remedy->title =
        xstrdup(subject->inference ? "weights in 16 bits" : "frozen weights in 16 bits");
    remedy->words = subject->inference
                        ? xasprintf("model.to(%s), and its inputs too", half_dtype(subject))
                        : cure_words(CURE_FROZEN_16_BITS, subject->evidence, half_dtype(subject));
    remedy->cost = "Results change slightly. Weights that are trained stay as they are.";
}

static void word_4_bits(struct remedy *remedy, const struct subject *subject)
{
    remedy->title = xstrdup(subject->inference ? "weights in 4 bits" : "frozen weights in 4 bits");
    remedy->words = cure_words(CURE_FROZEN_4_BITS, subject->evidence, half_dtype(subject));
    if (subject->most.of[CHANGE_FROZEN_16BIT]) {
        AUTO_FREE char *words = remedy->words;
        remedy->words = xasprintf("%s, with the other %s", words,
                                  subject->inference ? "weights in 16 bits"
                                                     : "frozen weights in 16 bits, under autocast");
    }
    remedy->cost = "Slower, and the model loses some accuracy. It needs bitsandbytes.";
}

static void word_lighter(struct remedy *remedy, const struct subject *subject)
{
    if (lighter_optimizer(subject->optimizer) == OPTIMIZER_SGD) {
        remedy->title = xstrdup("SGD without momentum");
        remedy->words = xstrdup("torch.optim.SGD(..., momentum=0)");
        remedy->cost = "Converges more slowly, and needs its learning rate tuned again.";
        return;
    }
    remedy->title = xstrdup("Adafactor as the optimizer");
    remedy->words = cure_words(CURE_ADAFACTOR, subject->evidence, NULL);
    remedy->cost = "May converge more slowly, and needs its learning rate tuned again.";
}

static void word_sharding(struct remedy *remedy, const struct subject *subject)
{
    remedy->title = xasprintf("sharding over %" PRIu64 " GPUs", remedy->amount);
    remedy->words = subject->is_sharded
                        ? xasprintf("start %" PRIu64 " ranks in place of %" PRIu64, remedy->amount,
                                    subject->gpus)
                        : cure_words(CURE_SHARDING, subject->evidence, subject->layer ?: "layer");
    remedy->cost = "Each GPU runs this batch, and gathers the weights twice a step.";
    if (remedy->amount <= subject->gpus)
        remedy->brief_cost = "time";
}

static void word_data_parallel(struct remedy *remedy, const struct subject *subject)
{
    remedy->title = xasprintf("the batch over %" PRIu64 " GPUs", remedy->amount);
    remedy->words = cure_words(CURE_DATA_PARALLEL, subject->evidence, NULL);
    remedy->cost = "Each GPU holds all the weights and state, and its part of the batch.";
}

struct remedy remedy_of(const struct subject *subject, enum change change, uint64_t amount)
{
    static void (*const word[CHANGE_COUNT])(struct remedy *, const struct subject *) = {
        [CHANGE_FUSED_OPTIMIZER] = word_fused,       [CHANGE_EXPANDABLE_SEGMENTS] = word_expandable,
        [CHANGE_CHUNKED_LOSS] = word_loss,           [CHANGE_ACCUMULATION] = word_accumulation,
        [CHANGE_CHECKPOINTING] = word_checkpointing, [CHANGE_MIXED_PRECISION] = word_precision,
        [CHANGE_FROZEN_16BIT] = word_16_bits,        [CHANGE_FROZEN_4BIT] = word_4_bits,
        [CHANGE_LIGHTER_OPTIMIZER] = word_lighter,   [CHANGE_SHARDING] = word_sharding,
        [CHANGE_DATA_PARALLEL] = word_data_parallel,
    };
    struct remedy remedy = {change, amount, .brief_cost = change_kinds[change].cost};
    word[change](&remedy, subject);
    return remedy;
}

void remedy_deinit(struct remedy *remedy)
{
    free(remedy->title);
    free(remedy->words);
}
