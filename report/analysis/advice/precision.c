/* Which of an fp32 step's tensors autocast would halve. A trace does not show an operator's inputs,
 * but it shows who made each tensor, and the backward node that frees one shows who saved it. */
#include <ctype.h>
#include <fnmatch.h>
#include <string.h>

#include "report/analysis/advice/variant.h"

enum policy {
    POLICY_FOLLOWS,      /* runs in its input's precision */
    POLICY_KEEPS_RESULT, /* the same, and saves its result and not its input */
    POLICY_FP32,
    POLICY_FP32_KEEPS_RESULT,
    POLICY_LINEAR, /* 16 bits, on an input and a weight */
    POLICY_HALF,   /* 16 bits, on inputs only */
};

/* By an operator's or a backward node's name, in lower case and without its underscores.
 * An overload's name may follow an operator's. */
static const struct {
    const char *pattern;
    enum policy policy;
} policies[] = {
    {"@(linear|addmm|mm|conv*|*lstm*|*gru*|*rnn*)", POLICY_LINEAR},
    {"@(matmul|bmm|baddbmm|einsum|scaleddotproduct*|*flashattn*)", POLICY_HALF},
    {"@(?(log)softmax?(int)|exp|rsqrt|reciprocal)", POLICY_FP32_KEEPS_RESULT},
    {"@(*layernorm|*groupnorm|norm|*vectornorm|pow*|log|log1p|sum*|cumsum|softplus)", POLICY_FP32},
    {"@(*loss*|*crossentropy*|kldiv|upsample*|embedding)", POLICY_FP32},
    {"@(relu|tanh|sigmoid)", POLICY_KEEPS_RESULT},
};

static enum policy policy_by_name(const char *operator_name)
{
    char name[64];
    size_t length = 0;
    for (const char *at = operator_name; *at && length + 1 < sizeof name; at++)
        if (*at != '_')
            name[length++] = (char)tolower((unsigned char)*at);
    name[length] = '\0';
    if (strstr(name, "backward"))
        *strstr(name, "backward") = '\0';
    for (size_t i = 0; i < COUNT_OF(policies); i++)
        if (!fnmatch(policies[i].pattern, name, FNM_EXTMATCH))
            return policies[i].policy;
    return POLICY_FOLLOWS;
}

#define RECENT_SIZES 64

struct caster {
    struct variant *variant;
    const struct sample *sample;
    uint8_t *policies; /* by stack, plus one */
    /* Whether the latest tensor of each size would be in 16 bits: an elementwise operator's input
     * is taken to be that one. */
    struct {
        uint64_t bytes;
        bool half;
    } recent[RECENT_SIZES];
    size_t sizes_seen;
    /* What the next product will read, and what the last one did, where that is saved. */
    const struct sample_block *next_input, *fp32_input;
    bool next_is_fp32;
};

static enum policy policy_of(struct caster *caster, uint32_t stack)
{
    if (!caster->policies[stack])
        caster->policies[stack] =
            1 + policy_by_name(origin_of(caster->sample->origins, stack)->operator_name);
    return caster->policies[stack] - 1;
}

static bool *latest_is_half(struct caster *caster, const struct sample_block *block)
{
    uint64_t bytes = block_request(caster->sample, block);
    for (size_t i = 0; i < RECENT_SIZES; i++)
        if (caster->recent[i].bytes == bytes)
            return &caster->recent[i].half;
    size_t slot = caster->sizes_seen++ % RECENT_SIZES;
    caster->recent[slot].bytes = bytes;
    /* In a model a new size mostly comes from pooling or joining products. Outside, from data. */
    caster->recent[slot].half = block->phase != PHASE_FORWARD ||
                                block_origin(caster->sample, block)->evidence & SEEN_MODULE_CALL;
    return &caster->recent[slot].half;
}

static bool is_fp32_policy(enum policy policy)
{
    return policy == POLICY_FP32 || policy == POLICY_FP32_KEEPS_RESULT;
}

/* Each product casts its own copy of an fp32 input. So one that shares its input with the product
 * before it saves one more, as does one whose input is saved in fp32 by its maker. */
static void follow_inputs(struct caster *caster, const struct sample_block *block,
                          enum policy maker, enum policy saver, bool half)
{
    if (maker >= POLICY_LINEAR) {
        const struct sample_block *input = caster->next_input, *copied = NULL;
        if (input && caster->next_is_fp32 && policy_of(caster, input->freed_after) < POLICY_LINEAR)
            copied = input;
        if (input || maker == POLICY_HALF)
            caster->fp32_input = maker == POLICY_LINEAR && caster->next_is_fp32 ? input : NULL;
        else
            copied = caster->fp32_input;
        if (copied)
            variant_add(caster->variant,
                        (struct piece){(double)block_request(caster->sample, copied) / 2,
                                       block->born - 0.25, copied->dies, copied, BUCKET_ACTIVATION,
                                       block->phase, MARK_OF_BATCH});
        caster->next_input = NULL;
    }
    bool keeps_result = maker == POLICY_KEEPS_RESULT || maker == POLICY_FP32_KEEPS_RESULT;
    if (block->bucket == BUCKET_ACTIVATION && (saver == POLICY_LINEAR || keeps_result ||
                                               (saver == POLICY_HALF && maker < POLICY_LINEAR))) {
        caster->next_input = block;
        caster->next_is_fp32 = !half;
    }
}

/* Where backward never ran, a result that its maker does not keep is the next operator's input. */
static enum policy saver_of(struct caster *caster, const struct sample_block *block)
{
    const struct sample *sample = caster->sample;
    enum policy own = policy_of(caster, block->freed_after);
    if (block->freed_after != block->stack || own == POLICY_KEEPS_RESULT ||
        own == POLICY_FP32_KEEPS_RESULT)
        return own;
    const struct sample_block *next = block, *end = sample->blocks.items + sample->blocks.count;
    while (next + 1 < end && (next->stack == block->stack || next->bucket == BUCKET_WORKSPACE))
        next++;
    return policy_of(caster, next->stack);
}

static void cast_block(struct caster *caster, const struct sample_block *block)
{
    const struct sample *sample = caster->sample;
    enum policy maker = policy_of(caster, block->stack);
    bool in_forward =
        block->phase == PHASE_FORWARD || block_origin(sample, block)->evidence & SEEN_RECOMPUTE;
    enum policy saver = in_forward ? saver_of(caster, block) : POLICY_FOLLOWS;
    bool *half = latest_is_half(caster, block);
    if (is_fp32_policy(maker) || is_fp32_policy(saver))
        *half = false;
    else if (maker >= POLICY_LINEAR)
        *half = true;
    if (*half || saver >= POLICY_LINEAR)
        caster->variant->pieces.items[block - sample->blocks.items].bytes /= 2;
    if (in_forward)
        follow_inputs(caster, block, maker, saver, *half);
}

static void add_cast(struct variant *variant, const struct sample_block *like, double born,
                     double dies)
{
    const struct baseline *baseline = variant->baseline;
    variant_add(variant, (struct piece){(double)block_request(baseline->sample, like) / 2, born,
                                        dies, like, BUCKET_WEIGHT_CAST, PHASE_FORWARD,
                                        marks_of(baseline, like) & MARK_FROZEN});
}

/* A trained matrix's copy lasts from its layer's forward until backward has made its gradient,
 * which comes in 16 bits first. */
static void add_trained_casts(struct caster *caster, const struct training_pass *pass)
{
    struct variant *variant = caster->variant;
    const weight_groups *trained = &variant->baseline->traits->trained;
    AUTO_FREE uint64_t *released = xcalloc(trained->count + 1, sizeof *released);
    for (size_t i = pass->first; i < pass->end; i++) {
        const struct sample_block *block = &caster->sample->blocks.items[i];
        const struct shape *shape = block_shape(caster->sample, block);
        if (block->phase != PHASE_BACKWARD || shape->rank < 2 ||
            marks_of(variant->baseline, block) & MARK_OF_BATCH ||
            (block->stack && policy_of(caster, block->stack) < POLICY_LINEAR))
            continue;
        size_t group = 0;
        while (group < trained->count && (!shape_is_like(shape, trained->items[group].shape) ||
                                          released[group] == trained->items[group].count))
            group++;
        if (group == trained->count)
            continue;
        released[group]++;
        const unit_list *units = &variant->baseline->units;
        const struct unit_run *unit = unit_in_backward(units, block->born);
        bool is_head =
            units->count && !unit && 2 * block->born < pass->forward_end + pass->backward_end;
        double born = unit ? unit->forward_start : is_head ? pass->forward_end - 1 : pass->start;
        add_cast(variant, block, born + 0.25, block->born - 0.1);
        variant_add(variant,
                    (struct piece){(double)shape->requested / 2, block->born - 0.2,
                                   block->born + 0.2, block, BUCKET_TEMPORARY, PHASE_BACKWARD, 0});
    }
}

/* Frozen matrices of one shape are dealt out to the layers in turn. A table that is only looked up
 * is not copied. */
static void add_frozen_casts(struct variant *variant, const struct training_pass *pass)
{
    const struct baseline *baseline = variant->baseline;
    const struct sample *sample = baseline->sample;
    const struct unit_run *first = baseline->units.items;
    size_t units = 0, skipped = 0;
    ARRAY_FOREACH (unit, &baseline->units) {
        skipped += unit->pass < pass;
        units += unit->pass == pass;
    }
    AUTO_FREE uint32_t *dealt = xcalloc(sample->catalog->shapes.count, sizeof *dealt);
    bool has_head = false;
    ARRAY_FOREACH (block, &sample->blocks) {
        unsigned marks = marks_of(baseline, block);
        const struct shape *shape = block_shape(sample, block), *logits = baseline->logits;
        if (!(marks & MARK_FROZEN) || shape->dtype != DTYPE_FP32)
            continue;
        if (marks & MARK_TABLE) {
            if (logits && !has_head && shape->dims[0] == logits->dims[logits->rank - 1]) {
                add_cast(variant, block, pass->forward_end - 0.75, pass->forward_end + 8);
                has_head = true;
            }
            continue;
        }
        const struct unit_run *unit =
            units ? &first[skipped + dealt[block->shape]++ % units] : NULL;
        if (unit)
            add_cast(variant, block, unit->forward_start + 0.25,
                     unit->backward_start ? unit->backward_end - 1 : unit->forward_end);
        else
            add_cast(variant, block, pass->start, pass->backward_end);
    }
}

/* The first product copies the batch: the largest input that is live, of the batch's length. */
static void add_input_cast(struct variant *variant, const struct training_pass *pass)
{
    const struct sample *sample = variant->baseline->sample;
    const struct sample_block *largest = NULL;
    ARRAY_FOREACH (block, &sample->blocks) {
        const struct shape *shape = block_shape(sample, block);
        if (block->bucket == BUCKET_INPUT && block_is_live(block, pass->start) &&
            shape->dtype == DTYPE_FP32 && shape->rank >= 2 &&
            shape->dims[0] == variant->baseline->batch &&
            (!largest || block->bytes > largest->bytes))
            largest = block;
    }
    if (largest)
        variant_add(variant, (struct piece){(double)block_request(sample, largest) / 2,
                                            pass->start - 0.25, pass->backward_end, largest,
                                            BUCKET_ACTIVATION, PHASE_FORWARD, MARK_OF_BATCH});
}

void variant_mixed_precision(struct variant *variant)
{
    const struct baseline *baseline = variant->baseline;
    const struct sample *sample = baseline->sample;
    AUTO_FREE uint8_t *by_stack = xcalloc(sample->catalog->stacks.count, 1);
    struct caster caster = {.variant = variant, .sample = sample, .policies = by_stack};
    ARRAY_FOREACH (block, &sample->blocks) {
        enum dtype dtype = block_shape(sample, block)->dtype;
        if (marks_of(baseline, block) & MARK_OF_BATCH && block->bucket != BUCKET_INPUT &&
            (dtype == DTYPE_FP32 || dtype == DTYPE_UNKNOWN))
            cast_block(&caster, block);
    }
    ARRAY_FOREACH (pass, &baseline->passes) {
        add_trained_casts(&caster, pass);
        add_frozen_casts(variant, pass);
        add_input_cast(variant, pass);
    }
}
