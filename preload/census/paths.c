/* Puts a way through the objects into words. The walk keeps no names: each is looked up here, for
 * the few references that lead to something. */
#include <ctype.h>
#include <stdio.h>

#include "preload/census/walk.h"

#define MOST_LINKS 48
/* A longer key is more likely data than a name. */
#define LONGEST_KEY 32
#define LONGEST_NAME 64
/* Beyond this, an index is not worth the search. */
#define LONGEST_SEARCH 4096

/* What the keys of the dict that was reached last are. */
enum keys {
    KEYS_DATA,
    KEYS_ATTRIBUTES,
};

struct writer {
    struct path *path;
    size_t text_end, folded_end; /* before the indices at the end */
    enum keys keys;
};

struct label {
    const char *value;
    char name[LONGEST_NAME + 2];
    bool is_found;
};

static bool is_identifier(const char *name, size_t longest)
{
    for (const char *at = name; *at; at++)
        if (!isalnum((unsigned char)*at) && *at != '_' && !(*at & 0x80))
            return false;
    return *name && !isdigit((unsigned char)*name) && strlen(name) <= longest;
}

static bool is_index(const char *name)
{
    return *name && strlen(name) < 6 && !name[strspn(name, "0123456789")];
}

/* Goes on past `_`, in case the value has a better name too. */
static bool match_value(void *data, const char *name, const char *value)
{
    struct label *label = data;
    if (value != label->value || (label->is_found && *name == '_'))
        return false;
    label->is_found = true;
    label->name[0] = '\0';
    strncat(label->name, name, sizeof label->name - 1);
    return *name != '_';
}

static void append(char *text, const char *before, const char *word, const char *after)
{
    size_t length = strlen(text);
    if (length + strlen(before) + strlen(word) + strlen(after) < PATH_SIZE)
        stpcpy(stpcpy(stpcpy(text + length, before), word), after);
}

static void write_word(struct writer *writer, const char *before, const char *word,
                       const char *after)
{
    struct path *path = writer->path;
    append(path->text, before, word, after);
    append(path->folded, before, word, after);
    writer->text_end = strlen(path->text);
    writer->folded_end = strlen(path->folded);
    snprintf(path->name, sizeof path->name, "%s", word);
}

static void write_index(struct writer *writer, const char *index)
{
    append(writer->path->text, "[", index, "]");
    append(writer->path->folded, "[", "*", "]");
}

static void write_name(struct writer *writer, const char *before, const char *name)
{
    if (is_identifier(name, LONGEST_NAME))
        write_word(writer, before, name, "");
    else
        write_index(writer, is_index(name) ? name : "*");
}

static void write_key(struct writer *writer, const char *dict, struct label *label)
{
    if (python_length(dict) <= LONGEST_SEARCH)
        python_dict_names(dict, match_value, label);
    if (!is_identifier(label->name, LONGEST_KEY)) {
        write_index(writer, "*");
        return;
    }
    append(writer->path->text, "['", label->name, "']");
    append(writer->path->folded, "[", "*", "]");
    writer->text_end = strlen(writer->path->text);
}

static void write_position(struct writer *writer, const char *collection, const char *item)
{
    char index[24] = "*";
    for (size_t i = 0; i < python_length(collection) && i < LONGEST_SEARCH && *index == '*'; i++)
        if (python_item(collection, i) == item)
            snprintf(index, sizeof index, "%zu", i);
    write_index(writer, index);
}

/* An object that has no variable. */
static void write_type(struct writer *writer, const char *object)
{
    write_word(writer, "<", python_type_name(object), ">");
}

static void write_variable(struct writer *writer, const struct node *scope, const char *value)
{
    struct label label = {.value = value};
    if (scope->kind == NODE_FRAME) {
        python_frame_variables(scope->object, match_value, &label);
    } else {
        python_dict_names(scope->object, match_value, &label);
        const char *module = python_ascii(python_dict_get(scope->object, "__name__")) ?: "";
        if (*module && strcmp(module, "__main__") != 0 && strcmp(module, "__mp_main__") != 0)
            write_word(writer, "", module, ".");
    }
    if (is_identifier(label.name, LONGEST_NAME))
        write_word(writer, "", label.name, "");
    else
        write_type(writer, value);
}

/* Returns how many links it took. `rest` has that many, of which the first is `from`'s referent. */
static size_t write_function_link(struct writer *writer, const char *function,
                                  const struct node *const *rest, size_t count)
{
    enum {
        TUPLE_CELL_AND_VALUE = 3
    };
    if (rest[0]->object == python_api.PyFunction_GetDefaults(function)) {
        write_word(writer, ".", "__defaults__", "");
        return 1;
    }
    if (rest[0]->object != python_api.PyFunction_GetClosure(function) ||
        count < TUPLE_CELL_AND_VALUE)
        return 0;
    struct label label = {.value = rest[TUPLE_CELL_AND_VALUE - 1]->object};
    python_closure_variables(function, match_value, &label);
    write_name(writer, ".<closure>.", label.name);
    return TUPLE_CELL_AND_VALUE;
}

static size_t write_link(struct writer *writer, const char *from, const struct node *const *rest,
                         size_t count)
{
    const struct node *to = rest[0];
    struct label label = {.value = to->object};
    enum keys keys = writer->keys;
    bool is_dict_of_names = to->flags & NODE_PARTS || to->object == python_own_dict(from);
    writer->keys = is_dict_of_names ? KEYS_ATTRIBUTES : KEYS_DATA;
    if (is_dict_of_names ||
        (python_type(to->object) == python_api.PyFrame_Type && python_is_a(from, "generator")))
        return 1;
    /* threading.local has a dict of each thread's attributes. */
    if (count > 1 && python_is(to->object, PYTHON_DICT) &&
        python_is(rest[1]->object, PYTHON_DICT) && python_is_a(from, "_local")) {
        writer->keys = KEYS_ATTRIBUTES;
        return 2;
    }
    size_t taken = python_type(from) == python_api.PyFunction_Type
                       ? write_function_link(writer, from, rest, count)
                       : 0;
    if (taken)
        return taken;

    const char *frame = python_frame_of(from);
    if (keys == KEYS_ATTRIBUTES) {
        python_dict_names(from, match_value, &label);
    } else if (frame) {
        bool is_cell = python_type(to->object) == python_interpreter.cell_type && count > 1;
        label.value = rest[is_cell]->object;
        python_frame_variables(frame, match_value, &label);
    } else {
        python_attributes(from, match_value, &label);
    }
    if (label.is_found)
        write_name(writer, frame ? ".<locals>." : ".", label.name);
    else if (rest[-1]->flags & NODE_TENSOR && python_is(to->object, PYTHON_DICT))
        write_word(writer, ".", TENSOR_HOOKS, "");
    else if (python_is(from, PYTHON_DICT))
        write_key(writer, from, &label);
    else if (python_is_collection(from))
        write_position(writer, from, to->object);
    return 1;
}

static void write_root(struct writer *writer, const struct node *root)
{
    if (root->root == TRACE_ROOT_LAST_TRACEBACK)
        write_word(writer, "sys.", "last_traceback", "");
    else if (root->root == TRACE_ROOT_HANDLED)
        write_word(writer, "sys.", "exc_info()", "");
    else
        write_type(writer, root->object);
}

static struct writer write_path(const struct walk *walk, uint32_t node, bool by_owners,
                                struct path *path)
{
    /* Of a longer way, the start is kept. */
    const struct node *ring[MOST_LINKS], *links[MOST_LINKS];
    size_t depth = 0;
    *path = (struct path){0};
    for (; node; node = by_owners ? walk->nodes[node].owner : walk->nodes[node].parent) {
        ring[depth++ % MOST_LINKS] = &walk->nodes[node];
        path->root = node;
    }
    size_t count = depth < MOST_LINKS ? depth : MOST_LINKS;
    for (size_t i = 0; i < count; i++)
        links[i] = ring[(depth - 1 - i) % MOST_LINKS];

    struct writer writer = {.path = path};
    size_t next = 1;
    if (count && links[0]->kind == NODE_OBJECT)
        write_root(&writer, links[0]);
    else if (count > 1)
        write_variable(&writer, links[0], links[next++]->object);
    while (next < count) {
        const char *from = links[next - 1]->object;
        if (!strcmp(python_type_name(from), "_lru_cache_wrapper")) {
            write_index(&writer, "*");
            break;
        }
        next += write_link(&writer, from, links + next, count - next);
    }
    return writer;
}

bool walk_path(const struct walk *walk, const char *object, char *out, size_t size)
{
    struct path path;
    uint32_t node = walk_find(walk, object);
    write_path(walk, node, false, &path);
    snprintf(out, size, "%s", path.text);
    return node;
}

void walk_owner_path(const struct walk *walk, uint32_t node, struct path *path)
{
    struct writer writer = write_path(walk, node, true, path);
    path->text[writer.text_end] = path->folded[writer.folded_end] = '\0';
}
