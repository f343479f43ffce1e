#include "report/read/config_quantization.h"

#include <fnmatch.h>
#include <jansson.h>
#include <math.h>
#include <string.h>

#include "report/base/memory.h"

#define BITSANDBYTES "bitsandbytes"
#define NF4_BLOCK 64
#define NF4_SCALES_BLOCK 256
#define USUAL_GROUP 128
#define MX_BLOCK 32
#define NVFP4_BLOCK 16

struct quantization quantization_on_load(uint64_t bits)
{
    return (struct quantization){BITSANDBYTES, bits, 1, bits == 4 ? NF4_BLOCK : 0,
                                 .block_bytes = 4};
}

bool quantization_is_bitsandbytes(const struct quantization *quantization)
{
    return quantization->method && !strcmp(quantization->method, BITSANDBYTES);
}

static double blocks_in(double length, uint64_t block)
{
    return block ? ceil(length / (double)block) : 1;
}

double quantization_bytes(const struct quantization *quantization, double rows, double columns)
{
    return ceil(rows * columns * (double)quantization->bits / 8) +
           ceil(blocks_in(rows, quantization->block_rows) *
                blocks_in(columns, quantization->block_columns) * quantization->block_bytes) +
           columns * quantization->column_bytes;
}

/* -1, which stands for a whole row, comes out as 0. So does nonsense. */
static uint64_t count_of(const json_t *value, uint64_t absent)
{
    double number = json_number_value(value);
    if (!value || json_is_null(value))
        return absent;
    return number >= 1 && number <= INT32_MAX && number == floor(number) ? (uint64_t)number : 0;
}

static bool says(const json_t *settings, const char *key, const char *word)
{
    return !strcasecmp(json_string_value(json_object_get(settings, key)) ?: "", word);
}

static void read_block(const json_t *sides, struct quantization *into)
{
    into->block_rows = count_of(json_array_get(sides, 0), 0);
    into->block_columns = count_of(json_array_get(sides, 1), 0);
}

static bool read_bitsandbytes(const json_t *settings, struct quantization *into)
{
    bool four = json_is_true(json_object_get(settings, "load_in_4bit"));
    if (four || json_is_true(json_object_get(settings, "load_in_8bit")))
        *into = quantization_on_load(four ? 4 : 8);
    if (four && json_is_true(json_object_get(settings, "bnb_4bit_use_double_quant")))
        into->block_bytes = 1 + 4.0 / NF4_SCALES_BLOCK;
    return true;
}

/* A 16-bit scale and a packed zero point for each group of a row. */
static bool read_groups(const json_t *settings, struct quantization *into)
{
    into->bits =
        count_of(json_object_get(settings, "bits") ?: json_object_get(settings, "w_bit"), 4);
    into->block_columns = count_of(json_object_get(settings, "group_size"), USUAL_GROUP);
    into->block_bytes = 2 + (double)into->bits / 8;
    into->of_head = json_is_true(json_object_get(settings, "lm_head"));
    return !json_object_size(json_object_get(settings, "dynamic")) &&
           !json_array_size(json_object_get(settings, "modules_in_block_to_quantize"));
}

static bool read_fp8(const json_t *settings, struct quantization *into)
{
    read_block(json_object_get(settings, "weight_block_size"), into);
    return true;
}

static bool targets_all_linears(const json_t *group)
{
    const json_t *targets = json_object_get(group, "targets");
    return !targets || (json_array_size(targets) == 1 &&
                        !strcmp(json_string_value(json_array_get(targets, 0)) ?: "", "Linear"));
}

static bool read_compressed_tensors(const json_t *settings, struct quantization *into)
{
    json_t *groups = json_object_get(settings, "config_groups");
    const json_t *group = json_object_iter_value(json_object_iter(groups));
    const json_t *weights = json_object_get(group, "weights");
    into->bits = count_of(json_object_get(weights, "num_bits"), weights ? 8 : 0);
    into->block_columns = count_of(json_object_get(weights, "group_size"), 0);
    if (says(weights, "strategy", "block"))
        read_block(json_object_get(weights, "block_structure"), into);
    else if (says(weights, "strategy", "tensor"))
        into->block_rows = 0;
    into->block_bytes = says(weights, "type", "float") && into->bits == 4 ? 1 : 2;
    if (json_is_false(json_object_get(weights, "symmetric")))
        into->block_bytes += (double)into->bits / 8;
    return json_object_size(groups) == 1 && targets_all_linears(group) &&
           !json_object_size(json_object_get(settings, "sparsity_config"));
}

static bool read_modelopt(const json_t *settings, struct quantization *into)
{
    if (says(settings, "quant_algo", "NVFP4"))
        into->bits = 4, into->block_rows = 1, into->block_columns = NVFP4_BLOCK;
    else if (says(settings, "quant_algo", "FP8"))
        into->bits = 8;
    return true;
}

static const struct {
    struct quantization defaults;
    bool (*read)(const json_t *settings, struct quantization *into);
} methods[] = {
    {{BITSANDBYTES, .block_rows = 1}, read_bitsandbytes},
    {{"awq", .block_rows = 1, .of_experts = true}, read_groups},
    {{"auto-round", .block_rows = 1, .of_experts = true}, read_groups},
    {{"gptq", .block_rows = 1, .column_bytes = 4, .of_experts = true}, read_groups},
    {{"fp8", 8, .block_bytes = 4, .of_experts = true, .can_expand = true}, read_fp8},
    {{"fbgemm_fp8", 8, 1, .block_bytes = 4, .of_experts = true}, NULL},
    {{"mxfp4", 4, 1, MX_BLOCK, 1, .of_experts = true, .can_expand = true}, NULL},
    {{"modelopt", .block_bytes = 1, .of_experts = true}, read_modelopt},
    {{"compressed-tensors", .block_rows = 1, .of_experts = true, .can_expand = true},
     read_compressed_tensors},
};

/* Heads, routers, tables and norms keep their precision whether or not they are listed. */
static bool is_never_quantized(const char *module)
{
    static const char *const patterns[] = {"*lm_head*", "*embed*",  "*norm*", "*router*",
                                           "*gate",     "*gate[$]", "*vis*",  "*projector*"};
    for (size_t i = 0; i < COUNT_OF(patterns); i++)
        if (!fnmatch(patterns[i], module, 0))
            return true;
    return false;
}

static bool spares_a_layer(const json_t *settings)
{
    static const char *const lists[] = {"modules_to_not_convert", "ignore", "ignored_layers",
                                        "llm_int8_skip_modules", "exclude_modules"};
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        const json_t *list = json_object_get(settings, lists[i]);
        for (size_t at = 0; at < json_array_size(list); at++)
            if (!is_never_quantized(json_string_value(json_array_get(list, at)) ?: ""))
                return true;
    }
    return false;
}

bool quantization_read(const json_t *settings, struct quantization *quantization)
{
    *quantization = (struct quantization){0};
    if (!settings || json_is_null(settings))
        return true;
    const char *method = json_string_value(json_object_get(settings, "quant_method"));
    method = method ?: json_object_get(settings, "bits") ? "gptq" : BITSANDBYTES;
    for (size_t i = 0; i < COUNT_OF(methods); i++) {
        if (strcasecmp(method, methods[i].defaults.method) != 0)
            continue;
        struct quantization found = methods[i].defaults;
        bool whole = !methods[i].read || methods[i].read(settings, &found);
        if (!found.bits || found.bits > 8)
            return false;
        *quantization = found;
        return whole && !spares_a_layer(settings) &&
               !json_object_size(json_object_get(settings, "kv_cache_scheme"));
    }
    return false;
}
