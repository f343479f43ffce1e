#include "tools/sim/torch/schema.h"

#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tools/sim/services.h"
#include "tools/sim/torch/symbols.h"

#define NAMESPACE "aten::"
#define BUCKETS 1021

static const struct {
    enum role role;
    const char *names;
} roles[] = {
    {ROLE_IDLE, " resize_ set_ record_stream is_set_to _resize_output_ "},
    {ROLE_COPY, " copy_ "},
    {ROLE_FILL, " fill_ "},
    {ROLE_ZERO, " zero_ "},
    {ROLE_ITEM, " _local_scalar_dense "},
    {ROLE_HISTOGRAM, " histc "},
    {ROLE_NONZERO, " nonzero "},
    {ROLE_UNIQUE, " _unique _unique2 unique_dim unique_consecutive unique_dim_consecutive "},
    {ROLE_ALL, " all "},
    {ROLE_ANY, " any "},
    {ROLE_CHOICE, " topk sort argmax argmin max min multinomial "},
    {ROLE_INTEGERS, " random_ "},
    {ROLE_PERMUTATION, " randperm "},
    {ROLE_UNIFORM, " uniform_ "},
    {ROLE_BERNOULLI, " bernoulli_ "},
};

/* PyTorch's own operators are never unregistered, so these only grow, and need no lock. */
static struct known {
    const void *entry;
    struct known *next;
    struct schema schema;
} * _Atomic buckets[BUCKETS];

static bool is_listed(const char *list, const char *word, size_t length)
{
    char spaced[128];
    snprintf(spaced, sizeof(spaced), " %.*s ", (int)length, word);
    return strstr(list, spaced);
}

static enum role role_of(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(roles); i++)
        if (is_listed(roles[i].names, name, strlen(name)))
            return roles[i].role;
    return ROLE_PLAIN;
}

/* The length of the text up to the first of `stops` that is outside brackets. */
static size_t span_to(const char *text, const char *stops)
{
    size_t length = 0;
    for (int depth = 0; text[length] && (depth || !strchr(stops, text[length])); length++)
        depth += !!strchr("([", text[length]) - !!strchr(")]", text[length]);
    return length;
}

static enum argument_type type_of(const char *text, size_t length)
{
    size_t base = strcspn(text, "([?,) \n");
    bool is_list = memchr(text, '[', length);
    if (is_listed(" Tensor ", text, base))
        return is_list ? ARGUMENT_TENSORS : ARGUMENT_TENSOR;
    if (is_listed(" int SymInt float bool Scalar ScalarType Layout MemoryFormat ", text, base))
        return is_list ? ARGUMENT_OBJECT : ARGUMENT_NUMBER;
    return is_listed(" str ", text, base) ? ARGUMENT_OBJECT : ARGUMENT_FOREIGN;
}

/* Reads "Tensor self, *, int dim=-1, Tensor(a!) out)", and returns what follows, or NULL. */
static const char *read_arguments(struct schema *schema, const char *text)
{
    bool overwrites = schema->role == ROLE_COPY || schema->role == ROLE_FILL ||
                      schema->role == ROLE_ZERO || schema->role >= ROLE_INTEGERS;
    for (; *text != ')'; text += span_to(text, ",)"), text += strspn(text, ", ")) {
        if (!*text || schema->argument_count == MOST_ARGUMENTS)
            return NULL;
        if (*text == '*') {
            overwrites = true;
            continue;
        }
        size_t length = span_to(text, " ");
        const char *name = text + length + (text[length] != '\0');
        struct argument *argument = &schema->arguments[schema->argument_count++];
        snprintf(argument->name, sizeof(argument->name), "%.*s", (int)strcspn(name, "=,)"), name);
        argument->type = type_of(text, length);
        argument->is_written = memchr(text, '!', length);
        argument->is_read = !argument->is_written || !overwrites;
    }
    return text + strspn(text, ") ->(");
}

/* Reads "Tensor values, Tensor(a!) indices)". False for a view, which has no elements of its own.
 */
static bool read_results(struct schema *schema, const char *text)
{
    for (; !strchr(")\n", *text); text += span_to(text, ",)\n"), text += strspn(text, ", ")) {
        size_t length = span_to(text, " ,)\n");
        if (schema->result_count == MOST_RESULTS ||
            (memchr(text, '(', length) && !memchr(text, '!', length)))
            return false;
        enum argument_type type = type_of(text, length);
        schema->results[schema->result_count++] = type;
        schema->runs_on_cpu &= type == ARGUMENT_TENSOR;
    }
    return true;
}

/* `dump` has a line "schema: ...", and one for each kernel, such as "CUDA: ...". */
static void read_schema(struct schema *schema, const char *name, const char *dump)
{
    schema->role = role_of(name);
    bool is_copy = schema->role == ROLE_COPY;
    schema->runs_on_cpu =
        is_copy || (strstr(dump, "\nCPU:") && !strstr(name, "dropout") && !strstr(name, "philox"));
    const char *text = strstr(dump, "\nschema: ");
    text = text ? strchr(text, '(') : NULL;
    text = text ? read_arguments(schema, text + 1) : NULL;
    if (!text || !read_results(schema, text) || !(is_copy || strstr(dump, "\nCUDA:")))
        schema->role = ROLE_IDLE;
    /* A helper with no results fills the tensors that follow its input. */
    bool has_output = schema->result_count > 0;
    for (int i = 1; i < schema->argument_count && !schema->result_count; i++) {
        struct argument *argument = &schema->arguments[i];
        if (!schema->arguments[0].is_written && argument->is_written &&
            argument->type == ARGUMENT_TENSOR) {
            argument->is_read = false;
            has_output = true;
        }
    }
    schema->runs_on_cpu &= has_output && schema_find(schema, "generator") < 0;
}

/* Room for either std::string. Both start with the pointer to their letters. */
struct string {
    char *letters;
    size_t rest[3];
};

static void describe(struct schema *schema, const void *entry, const char *name)
{
    typedef struct string dump_state(const void *entry);
    typedef void delete (void *);
    dump_state *dump =
        TORCH_FUNCTION(dump_state, "_ZNK3c104impl13OperatorEntry9dumpStateB5cxx11Ev");
    dump_state *old_dump = dump ? NULL : torch_symbol("_ZNK3c104impl13OperatorEntry9dumpStateEv");
    schema->role = ROLE_IDLE;
    if (!dump && !old_dump)
        return;
    struct string text = (dump ?: old_dump)(entry);
    read_schema(schema, name, text.letters);
    if (dump)
        TORCH_FUNCTION(delete, "_ZdlPv")(text.letters);
    else
        TORCH_FUNCTION(delete, "_ZNSsD1Ev")(&text);
}

const struct schema *schema_of(const void *handle)
{
    /* A handle starts with the address of the operator's entry, and that with its name. */
    const struct string *entry = *(const struct string *const *)handle;
    if (strncmp(entry->letters, NAMESPACE, strlen(NAMESPACE)) != 0)
        return NULL;
    struct known *_Atomic *bucket = &buckets[(uintptr_t)entry % BUCKETS];
    struct known *known = *bucket;
    while (known && known->entry != entry)
        known = known->next;
    if (!known) {
        if (!(known = calloc(1, sizeof(*known))))
            return NULL;
        known->entry = entry;
        describe(&known->schema, entry, entry->letters + strlen(NAMESPACE));
        while (!atomic_compare_exchange_weak(bucket, &known->next, known))
            continue;
    }
    return known->schema.role == ROLE_IDLE ? NULL : &known->schema;
}

int schema_find(const struct schema *schema, const char *name)
{
    for (int i = 0; i < schema->argument_count; i++)
        if (strcmp(schema->arguments[i].name, name) == 0)
            return i;
    return -1;
}
