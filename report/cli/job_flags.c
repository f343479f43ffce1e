#include "report/cli/job_flags.h"

#include <ctype.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "report/base/memory.h"

#define BLANKS " \t\r\n"
#define MAX_PARAMETERS 1e15
#define MAX_COUNT 1e9

#define FIELD(name) .field = offsetof(struct job, name)

/* Copies a number without its separators of thousands, and returns where it ends. A separator
 * counts only before exactly three digits, so that `1,5B` is refused and not read as 15B. */
static const char *copy_number(const char *text, char *number, size_t capacity)
{
    size_t length = 0;
    bool whole = true;
    for (; *text && length + 1 < capacity; text++) {
        if (length && whole && strchr(",_' ", *text) && strspn(text + 1, "0123456789") == 3)
            continue;
        if (!strchr("0123456789.eE+-", *text))
            break;
        whole &= isdigit((unsigned char)*text) != 0;
        number[length++] = *text;
    }
    number[length] = '\0';
    return text;
}

/* What `k`, `M`, `B` and the like multiply by, or 0. */
static long double suffix_value(const char *text)
{
    static const struct {
        const char *name;
        long double value;
    } suffixes[] = {{"", 1},           {"k", 1e3L}, {"m", 1e6L},  {"million", 1e6L},  {"b", 1e9L},
                    {"billion", 1e9L}, {"g", 1e9L}, {"t", 1e12L}, {"trillion", 1e12L}};
    text += strspn(text, BLANKS);
    size_t length = strcspn(text, BLANKS);
    for (size_t i = 0; i < COUNT_OF(suffixes) && !text[length + strspn(text + length, BLANKS)]; i++)
        if (strlen(suffixes[i].name) == length && !strncasecmp(text, suffixes[i].name, length))
            return suffixes[i].value;
    return 0;
}

static FLAG_READER(read_count)
{

    char number[64], *end = NULL;
    bool of_parameters = flag->field == offsetof(struct job, parameters);
    long double unit =
        suffix_value(copy_number(text + strspn(text, BLANKS), number, sizeof number));
    long double value = strtold(number, &end) * unit;
    if (end == number || *end || unit == 0)
        return fail(error, "'%s' is not a count; write it as %s", text,
                    of_parameters ? "7B, 7e9 or 7,000,000,000" : "a whole number");
    if (value <= 0)
        return fail(error, "'%s' must be above zero", text);
    if (value > (of_parameters ? MAX_PARAMETERS : MAX_COUNT))
        return fail(error, "'%s' is too large; the limit is %.0e", text,
                    of_parameters ? MAX_PARAMETERS : MAX_COUNT);
    /* 1.1B has no exact binary form, so whole means whole to the precision of the arithmetic. */
    if (fabsl(value - roundl(value)) > value * 1e-15L)
        return fail(error, "'%s' is not a whole number", text);
    if (unit > 1 && (flag->field == offsetof(struct job, sequence) ||
                     flag->field == offsetof(struct job, new_tokens)))
        return fail(error, "'%s' could count in thousands or in 1024s; write the number out", text);
    *(uint64_t *)field = (uint64_t)roundl(value);
    return true;
}

static FLAG_READER(read_bits)
{
    const uint64_t *bits = field;
    return read_count(flag, text, field, error) &&
           (*bits == 8 || *bits == 4 || fail(error, "'%s' is not 8 or 4", text));
}

static FLAG_READER(read_model)
{
    struct job *job = field;
    job->model_path = text;
    job->has_model = config_read(text, &job->model, error);
    if (job->has_model || !job->model.lacking)
        return job->has_model;
    struct error cause = *error;
    return job->takes_any_model ||
           fail(error,
                "%s. Give the parameter count with --params in place of --model, or measure the "
                "model itself with `vramtrace run --simulate a100-80gb -- COMMAND`",
                cause.message);
}

static const char *const bit_names[] = {"", "8", "4", NULL};

const struct flag job_flags[] = {
    {"model", "PATH", "a Hugging Face config.json, or the folder that holds it", read_model,
     .takes_path = true},
    {"params", "N", "the parameter count: 7B, 7e9 or 7,000,000,000", read_count, FIELD(parameters)},
    {"batch", "N", "sequences in one GPU's batch", read_count, FIELD(batch)},
    {"seq", "N", "tokens in a sequence", read_count, FIELD(sequence)},
    {"precision", "", "amp is autocast over fp32 weights", flag_name, FIELD(precision),
     .names = precision_names},
    {"optimizer", "", "whose state is counted", flag_name, FIELD(optimizer),
     .names = optimizer_names},
    {"optimizer-kernel", "", "how the optimizer runs, which decides its scratch", flag_name,
     FIELD(optimizer_kernel), .names = optimizer_kernel_names},
    {"offload-optimizer", NULL, "the optimizer's state is in host memory", flag_switch,
     FIELD(offload_optimizer)},
    {"attention", "", "fused is scaled_dot_product_attention", flag_name, FIELD(attention),
     .names = attention_names},
    {"checkpointing", NULL, "each layer runs again in backward", flag_switch, FIELD(checkpointing)},
    {"accumulation", NULL, "gradients stay allocated between passes", flag_switch,
     FIELD(accumulation)},
    {"keep-outputs", NULL, "the script holds the model's output, not only its loss", flag_switch,
     FIELD(keep_outputs)},
    {"lora", "RANK", "train adapters of this rank, and freeze the rest", read_count,
     FIELD(lora_rank)},
    {"lora-targets", "", "the linear layers that get adapters", flag_name, FIELD(lora_targets),
     .names = lora_target_names},
    {"weight-bits", "", "the layers' weights are quantized", read_bits, FIELD(weight_bits),
     .names = bit_names},
    {"inference", NULL, "one forward pass, which fills the KV cache", flag_switch,
     FIELD(inference)},
    {"generate", "N", "generate N tokens after a prompt of --seq", read_count, FIELD(new_tokens)},
    {"gpus", "N", "GPUs that share the job", read_count, FIELD(gpus)},
    {"shard", "", "what they divide; none is DistributedDataParallel", flag_name, FIELD(shard),
     .names = shard_names},
    {"formula", "", "operator by operator, or as calculators do it", flag_name, FIELD(formula),
     .names = formula_names},
    {0},
};
