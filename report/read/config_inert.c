#include "report/read/config_inert.h"

#include <fnmatch.h>
#include <string.h>

#include "report/base/memory.h"

/* clang-format off */
static const char *const inert_keys[] = {
    /* Names and bookkeeping. */
    "_*", "*_version", "name_or_path", "id2label", "label2id", "finetuning_task", "problem_type",
    "tokenizer_class", "prefix", "task_specific_params", "return_dict", "unsloth_*",
    /* Tokens, and defaults for generate(). */
    "*_token_id", "*_token_index", "*suppress_tokens", "forced_decoder_ids", "m[ai][xn]_length",
    "do_sample", "temperature", "top_[kp]", "typical_p", "*_penalty", "*no_repeat_ngram_size",
    "early_stopping",
    /* Numbers that enter the arithmetic, and no shape. */
    "initializer_*", "init_std", "*_eps", "*_epsilon", "rope_*", "rotary_emb_base",
    "*max_position_embeddings", "n_positions", "n_ctx", "query_pre_attn_scalar", "scale_attn_weights",
    "relative_attention_max_distance", "norm_topk_prob", "router_aux_loss_coef",
    /* Keys that transformers no longer reads, or that repeat another. */
    "pretraining_tp", "output_past", "summary_*", "use_bfloat16", "sliding_window_size",
    "is_llama_config", "is_gated_act", "dense_act_fn", "scale_decoder_outputs", "max_window_layers",
    "tf_legacy_loss",
};
/* clang-format on */

/* These are inert at their usual value only. */
static const struct {
    const char *key, *value;
} usual_values[] = {
    {"position_embedding_type", "\"absolute\""},
    {"cache_implementation", "\"hybrid\""},
    {"cache_implementation", "\"dynamic\""},
    {"num_beams", "1.0"},
    {"num_beam_groups", "1.0"},
    {"num_return_sequences", "1.0"},
};

static bool is_off(const json_t *value)
{
    return json_is_null(value) || json_is_false(value) ||
           (json_is_number(value) && json_number_value(value) == 0) ||
           (json_is_array(value) && !json_array_size(value)) ||
           (json_is_object(value) && !json_object_size(value));
}

bool config_key_is_inert(const char *key, const json_t *value)
{
    for (size_t i = 0; i < COUNT_OF(inert_keys); i++)
        if (!fnmatch(inert_keys[i], key, 0))
            return true;
    for (size_t i = 0; i < COUNT_OF(usual_values); i++) {
        if (strcmp(usual_values[i].key, key) != 0)
            continue;
        AUTO_FREE char *text = json_dumps(value, JSON_ENCODE_ANY);
        if (text && !strcmp(text, usual_values[i].value))
            return true;
    }
    return is_off(value);
}
