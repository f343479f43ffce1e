#include "report/read/config.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "report/base/memory.h"
#include "report/read/config_family.h"
#include "report/read/config_file.h"
#include "report/read/config_inert.h"

static const struct {
    const char *name;
    enum model_activation activation;
} activations[] = {
    {"silu", ACTIVATION_KERNEL},
    {"swish", ACTIVATION_KERNEL},
    {"gelu", ACTIVATION_KERNEL},
    {"gelu_pytorch_tanh", ACTIVATION_KERNEL},
    {"mish", ACTIVATION_KERNEL},
    {"leaky_relu", ACTIVATION_KERNEL},
    {"hardswish", ACTIVATION_KERNEL},
    {"relu6", ACTIVATION_KERNEL},
    {"relu", ACTIVATION_RELU},
    {"tanh", ACTIVATION_RELU},
    {"sigmoid", ACTIVATION_RELU},
    {"relu2", ACTIVATION_RELU_SQUARED},
    {"gelu_new", ACTIVATION_GELU_NEW},
    {"gelu_python_tanh", ACTIVATION_GELU_NEW},
    {"gelu_accurate", ACTIVATION_GELU_NEW},
    {"gelu_fast", ACTIVATION_GELU_FAST},
    {"quick_gelu", ACTIVATION_GELU_QUICK},
};

/* What follows the family's prefix in a class name. */
static const struct {
    const char *suffix;
    enum model_head head;
} heads[] = {
    {"ForCausalLM", HEAD_LANGUAGE},
    {"LMHeadModel", HEAD_LANGUAGE},
    {"WithLMHeadModel", HEAD_LANGUAGE},
    {"ForMaskedLM", HEAD_LANGUAGE},
    {"ForConditionalGeneration", HEAD_LANGUAGE},
    {"Model", HEAD_NONE},
    {"TextModel", HEAD_NONE},
    {"EncoderModel", HEAD_ENCODER_ONLY},
    {"ForSequenceClassification", HEAD_SEQUENCE_LABEL},
    {"ForTokenClassification", HEAD_TOKEN_LABEL},
    {"ForQuestionAnswering", HEAD_ANSWER_SPAN},
    {"ForMultipleChoice", HEAD_CHOICE},
    {"ForNextSentencePrediction", HEAD_NEXT_SENTENCE},
    {"ForPreTraining", HEAD_LANGUAGE_AND_NEXT_SENTENCE},
};

struct reader {
    const char *path;
    json_t *outer, *text; /* the whole file, and its `text_config` or NULL */
    json_t *consulted;    /* an object, whose keys are those that were looked up */
    struct model_config *config;
    struct error *error;
};

static json_t *lookup(const struct reader *reader, const char *name)
{
    json_t *const scopes[] = {reader->text, json_object_get(reader->text, "rope_parameters"),
                              reader->outer, json_object_get(reader->outer, "rope_parameters")};
    if (name)
        json_object_set_new(reader->consulted, name, json_true());
    for (size_t i = 0; name && i < COUNT_OF(scopes); i++)
        if (json_object_get(scopes[i], name))
            return json_object_get(scopes[i], name);
    return NULL;
}

static bool is_given(const json_t *value)
{
    return value && !json_is_null(value);
}

/* The value as JSON, which keeps control characters away from the terminal. */
static char *quote(const json_t *value)
{
    if (json_is_number(value))
        return xasprintf("%.15g", json_number_value(value));
    char *text = json_dumps(value, JSON_ENCODE_ANY | JSON_ENSURE_ASCII);
    return text ? text : xstrdup("?");
}

static bool refuse(const struct reader *reader, const char *name, const json_t *value,
                   const char *reason)
{
    AUTO_FREE char *text = quote(value);
    return fail(reader->error, "%s: `%s` is %.80s, %s", reader->path, name, text, reason);
}

static bool lack(const struct reader *reader, const char *name, const json_t *value,
                 const char *reason)
{
    reader->config->lacking = true;
    return refuse(reader, name, value, reason);
}

/* A key is the user's text, so it is cut short, and only its plain characters are kept. */
static void name_unmodelled(const struct reader *reader, const char *key)
{
    static const char more[] = " and more";
    char *list = reader->config->unmodelled, item[64];
    size_t used = strlen(list);
    snprintf(item, sizeof item, "%s`%.48s`", used ? ", " : "", key);
    for (char *at = item; *at; at++)
        if (*at < ' ' || *at > '~')
            *at = '?';
    size_t room = sizeof reader->config->unmodelled - used;
    if (!used || (list[used - 1] == '`' && !strstr(list, item + strlen(", "))))
        snprintf(list + used, room, "%s", strlen(item) + sizeof more <= room ? item : more);
}

static bool read_size(const struct reader *reader, const char *name, const json_t *value,
                      double least, uint64_t *size)
{
    double number = json_number_value(value);
    if (!json_is_number(value))
        return refuse(reader, name, value, "but must be a number, without quotes");
    if (number != floor(number) || number < least)
        return refuse(reader, name, value,
                      least > 0 ? "but must be a whole number above zero"
                                : "but must be a whole number, zero or more");
    bool is_depth = size == &reader->config->layers || size == &reader->config->decoder_layers;
    int limit = is_depth ? CONFIG_MAX_LAYERS : CONFIG_MAX_SIZE;
    if (number > limit) {
        AUTO_FREE char *reason = xasprintf("which is too large: the limit is %d", limit);
        return refuse(reader, name, value, reason);
    }
    *size = (uint64_t)number;
    return true;
}

static bool read_activation(const struct reader *reader, const char *name, const json_t *value)
{
    static const char gated[] = "gated-"; /* T5 names the gate and the function in one word */
    const char *text = json_is_string(value) ? json_string_value(value) : "";
    if (!strncmp(text, gated, strlen(gated))) {
        reader->config->gated = true;
        text = strcmp(text, "gated-gelu") != 0 ? text + strlen(gated) : "gelu_new";
    }
    for (size_t i = 0; i < COUNT_OF(activations); i++)
        if (!strcmp(text, activations[i].name)) {
            reader->config->activation = activations[i].activation;
            return true;
        }
    return lack(reader, name, value, "an activation that the formula lacks");
}

static bool read_value(const struct reader *reader, enum key_kind kind, const char *name,
                       const json_t *value, void *field)
{
    double number = json_number_value(value);
    switch (kind) {
    case KEY_SIZE:
    case KEY_OPTIONAL_SIZE:
    case KEY_COUNT:
        return read_size(reader, name, value, kind != KEY_COUNT, field);
    case KEY_FLAG:
    case KEY_NOT_FLAG:
    case KEY_ENABLES:
        if (!json_is_boolean(value))
            return refuse(reader, name, value, "but must be true or false");
        if (kind != KEY_ENABLES)
            *(bool *)field = json_is_true(value) == (kind == KEY_FLAG);
        else if (json_is_false(value))
            *(uint64_t *)field = 0;
        return true;
    case KEY_RATE:
    case KEY_CAP:
        *(bool *)field = number > 0;
        return (json_is_number(value) && number >= 0) ||
               refuse(reader, name, value, "but must be a number, zero or more");
    case KEY_SHARE:
        *(double *)field = number;
        return (number > 0 && number <= 1) ||
               refuse(reader, name, value, "but must be above 0 and at most 1");
    case KEY_ACTIVATION:
        return read_activation(reader, name, value);
    case KEY_UNSUPPORTED:
        return !(json_is_true(value) || json_array_size(value) || number > 1) ||
               lack(reader, name, value, "a variant that the formula lacks");
    }
    return true;
}

static bool read_key(const struct reader *reader, const struct config_key *key)
{
    const char *name = key->name;
    if (is_given(lookup(reader, key->alias)) && !is_given(lookup(reader, name)))
        name = key->alias;
    const json_t *value = lookup(reader, name);
    void *field = (char *)reader->config + key->field;
    if (is_given(value))
        return read_value(reader, key->kind, name, value, field);
    if (key->kind == KEY_SIZE && *(uint64_t *)field == 0)
        return fail(reader->error, "%s: the size `%s` is missing", reader->path, name);
    if (key->kind == KEY_ENABLES ||
        (value && (key->kind == KEY_OPTIONAL_SIZE || key->kind == KEY_COUNT)))
        *(uint64_t *)field = 0;
    if (value && key->kind == KEY_CAP)
        *(bool *)field = false;
    return true;
}

static json_t *architecture(const struct reader *reader)
{
    json_t *names = lookup(reader, "architectures");
    json_t *name = json_is_array(names) ? json_array_get(names, 0) : names;
    return json_is_string(name) ? name : NULL;
}

/* Whether `class_name` is one of the family's, and if so with which head. */
static bool match_head(const struct config_family *family, const json_t *class_name,
                       enum model_head *head)
{
    const char *name = class_name ? json_string_value(class_name) : "";
    size_t length = strlen(family->class_prefix);
    if (strncasecmp(name, family->class_prefix, length) != 0)
        return false;
    for (size_t i = 0; i < COUNT_OF(heads); i++)
        if (!strcmp(name + length, heads[i].suffix)) {
            *head = heads[i].head;
            return true;
        }
    return false;
}

static const struct config_family *find_family(const struct reader *reader)
{
    const json_t *type = lookup(reader, "model_type");
    for (size_t i = 0; i < config_family_count; i++) {
        const struct config_family *family = &config_families[i];
        enum model_head head;
        if (json_is_string(type) ? !strcasecmp(json_string_value(type), family->defaults.family)
                                 : match_head(family, architecture(reader), &head))
            return family;
    }
    if (is_given(type))
        lack(reader, "model_type", type, "a family that the formula lacks");
    else
        fail(reader->error, "%s: `model_type` is missing, so the family is unknown", reader->path);
    return NULL;
}

static bool read_head(const struct reader *reader, const struct config_family *family)
{
    struct model_config *config = reader->config;
    const json_t *name = architecture(reader);
    /* Around a `text_config`, the class is the whole multimodal model's. */
    if (name && !match_head(family, name, &config->head) && !config->nested)
        return lack(reader, "architectures", name, "a head that the formula lacks");
    const json_t *labels = lookup(reader, "num_labels");
    size_t named_labels = json_object_size(lookup(reader, "id2label"));
    config->labels = named_labels ? named_labels : 2;
    return !is_given(labels) || read_size(reader, "num_labels", labels, 1, &config->labels);
}

static void read_storage(const struct reader *reader)
{
    static const struct {
        const char *name;
        enum dtype dtype;
    } dtypes[] = {{"float32", DTYPE_FP32}, {"float16", DTYPE_FP16}, {"bfloat16", DTYPE_BF16}};
    const char *old = json_string_value(lookup(reader, "torch_dtype"));
    const char *name = json_string_value(lookup(reader, "dtype")) ?: old;
    for (size_t i = 0; name && i < COUNT_OF(dtypes); i++)
        if (!strcmp(name, dtypes[i].name))
            reader->config->dtype = dtypes[i].dtype;
    if (name && !reader->config->dtype)
        name_unmodelled(reader, name == old ? "torch_dtype" : "dtype");
    if (!quantization_read(lookup(reader, "quantization_config"), &reader->config->quantization))
        name_unmodelled(reader, "quantization_config");
}

/* The list overrules a family's pattern. */
static void read_layer_types(const struct reader *reader)
{
    struct model_config *config = reader->config;
    const json_t *types = lookup(reader, "layer_types");
    bool whole = json_array_size(types) == config->layers;
    if (whole)
        config->full_every = config->full_first = 0;
    else if (is_given(types))
        name_unmodelled(reader, "layer_types");
    for (size_t i = 0; whole && i < config->layers; i++) {
        const char *type = json_string_value(json_array_get(types, i)) ?: "";
        if (!strcmp(type, "full_attention"))
            config->listed_full[i / 8] |= 1 << i % 8;
        else if (strcmp(type, "sliding_attention") != 0 || !config->window)
            name_unmodelled(reader, "layer_types");
    }
}

static void name_unread_keys(const struct reader *reader, json_t *scope)
{
    const char *key;
    json_t *value;
    json_object_foreach (scope, key, value) {
        if (!json_object_get(reader->consulted, key) && !config_key_is_inert(key, value))
            name_unmodelled(reader, key);
    }
}

static bool derive_sizes(const struct reader *reader)
{
    struct model_config *config = reader->config;
    /* Families without rotary positions split the hidden size among the heads, with none over. */
    bool must_divide = config->rotary_share < 1 || config->heads > config->hidden;
    if (!config->head_size && must_divide && config->hidden % config->heads)
        return fail(reader->error,
                    "%s: the hidden size, %" PRIu64 ", is no multiple of the %" PRIu64
                    " attention heads",
                    reader->path, config->hidden, config->heads);
    config->head_size = config->head_size ?: config->hidden / config->heads;
    config->kv_heads = config->kv_heads ?: config->heads;
    config->mlp = config->mlp ?: 4 * config->hidden;
    config->embedding = config->embedding ?: config->hidden;
    if (config->layout == LAYOUT_ENCODER_DECODER)
        config->decoder_layers = config->decoder_layers ?: config->layers;
    config->use_cache = !json_is_false(lookup(reader, "use_cache"));
    return true;
}

static bool read_model(const struct reader *reader)
{
    struct model_config *config = reader->config;
    *config = (struct model_config){0};
    const struct config_family *family = find_family(reader);
    if (family)
        *config = family->defaults;
    read_storage(reader);
    if (!family)
        return false;
    config->nested = json_object_size(lookup(reader, "text_config")) > 0;
    for (size_t group = 0; group < FAMILY_KEY_GROUPS; group++)
        for (const struct config_key *key = family->keys[group]; key && key->name; key++)
            if (!read_key(reader, key)) {
                /* A `text_config` may leave out every size that has its usual value. */
                config->lacking |= config->nested;
                return false;
            }
    if (!read_head(reader, family) || !derive_sizes(reader))
        return false;
    read_layer_types(reader);
    if (config->layout == LAYOUT_ENCODER_DECODER)
        lookup(reader, "is_encoder_decoder");
    if (config->experts)
        lookup(reader, "intermediate_size"); /* of dense layers, and there is none */
    name_unread_keys(reader, reader->outer);
    name_unread_keys(reader, reader->text);
    return true;
}

static bool read_root(const char *path, json_t *root, struct model_config *config,
                      struct error *error)
{
    json_auto_t *consulted = json_object();
    struct reader reader = {path,      root,   json_object_get(root, "text_config"),
                            consulted, config, error};
    config->lacking = false;
    return root && read_model(&reader);
}

bool config_read(const char *path, struct model_config *config, struct error *error)
{
    json_auto_t *root = config_file_load(path, error);
    return read_root(path, root, config, error);
}

bool config_parse(const char *name, const char *text, size_t length, struct model_config *config,
                  struct error *error)
{
    json_auto_t *root = config_file_parse(name, text, length, error);
    return read_root(name, root, config, error);
}
