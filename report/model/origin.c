#include "report/model/origin.h"

#include <ctype.h>
#include <fnmatch.h>
#include <string.h>

#include "preload/format.h"

/* Python can run below an operator, in a hook or a tensor subclass, and calls operators anew. */
#define OPERATOR_EVIDENCE                                                                          \
    (SEEN_OP_CREATION | SEEN_OP_GATHER | SEEN_OP_EMPTY | SEEN_OP_DERIVED | SEEN_RESULT |           \
     SEEN_MATMUL | SEEN_CUDNN | SEEN_AUTOCAST)
#define ENTRY_EVIDENCE (SEEN_MODULE_CALL | SEEN_MODEL_MAKING | SEEN_DEEPCOPY)

struct frame_facts {
    struct frame_evidence evidence;
    const char *operator_name;
    uint64_t operator_evidence;
    bool is_user, is_model, is_module, is_generated, is_compiled;
};

/* `at::_ops::NAME::call` is an operator, and `...::NAME::apply` in torch::autograd a node. */
static const char *operator_name(struct catalog *catalog, const char *function)
{
    static const struct {
        const char *before, *after;
    } spellings[] = {
        {"at::_ops::", "::call"},
        {"torch::autograd::generated::", "::apply"},
        {"torch::autograd::", "::apply"},
    };
    for (size_t i = 0; i < COUNT_OF(spellings); i++) {
        size_t skip = strlen(spellings[i].before);
        if (strncmp(function, spellings[i].before, skip) != 0)
            continue;
        size_t length = strcspn(function + skip, ":");
        if (!strcmp(function + skip + length, spellings[i].after)) {
            uint32_t text = catalog_add_text(catalog, function + skip, length);
            return catalog->texts.items[text];
        }
    }
    return NULL;
}

/* C++ joins an overload's name to the operator's: `add_Tensor`, `to_dtype_layout`. */
static const char *without_overload(struct catalog *catalog, const char *name)
{
    static const char *const overloads[] = {"_layout", "_dtype", "_device", "_memory_format",
                                            "_out",    "_int",   "_dim",    "_generator",
                                            "_low",    "_step",  "_start",  "_tensor"};
    size_t length = name[0] != 0;
    while (name[length] && !(name[length] == '_' && isupper((unsigned char)name[length + 1])))
        length++;
    for (size_t i = 0; i < COUNT_OF(overloads); i++) {
        size_t suffix = strlen(overloads[i]);
        if (length > suffix && !strncmp(name + length - suffix, overloads[i], suffix))
            length -= suffix;
    }
    uint32_t text = catalog_add_text(catalog, name, length);
    return catalog->texts.items[text];
}

static struct frame_facts read_frame(struct catalog *catalog, const struct frame *frame,
                                     const struct user_code *user_code)
{
    struct frame_facts facts = {.evidence = frame_evidence(frame)};
    if (frame->is_python) {
        facts.is_user = is_user_frame(user_code, frame);
        facts.is_model = facts.is_user || !is_plumbing_frame(frame);
        facts.is_generated = is_compiled_frame(frame);
        facts.is_module =
            has_word(frame->self_ancestry, "Module") || has_word(frame->self_ancestry, "TFLayer");
    } else if (!strcmp(frame->file, TRACE_OPERATOR_MARK) ||
               !strcmp(frame->file, TRACE_COMPILED_MARK)) {
        facts.operator_name = frame->function;
        facts.is_compiled = !strcmp(frame->file, TRACE_COMPILED_MARK);
    } else if ((facts.operator_name = operator_name(catalog, frame->function))) {
        facts.operator_evidence = operator_evidence(facts.operator_name);
        facts.operator_name = without_overload(catalog, facts.operator_name);
    }
    return facts;
}

static void descend(struct origin *origin, uint32_t stack, const struct frame *frame,
                    const struct frame_facts *facts, const char *nothing)
{
    if (frame->is_python) {
        origin->python = stack;
        origin->evidence &= ~OPERATOR_EVIDENCE;
        origin->operator_name = nothing;
    }
    origin->evidence &= ~facts->evidence.clear;
    uint64_t set = facts->evidence.set;
    /* A compiled function is a forward pass, whatever modules it has swallowed. */
    if (facts->is_generated && origin->evidence & SEEN_COMPILED &&
        !(origin->evidence & SEEN_ACTIVITY))
        set |= SEEN_MODULE_CALL;
    if (!(origin->evidence & ENTRY_EVIDENCE))
        origin->entry = set & ENTRY_EVIDENCE ? stack : 0;
    origin->evidence |= set;
    if (facts->is_user)
        origin->user = stack;
    if (facts->is_model)
        origin->model = stack;
    if (facts->is_compiled)
        origin->compiled = stack;
    if (facts->is_module)
        origin->module_class = frame->self_class;
    if (facts->operator_name && origin->operator_name == nothing) {
        origin->operator_name = facts->operator_name;
        origin->evidence |= facts->operator_evidence;
    }
}

void origins_init(struct origins *origins, struct catalog *catalog,
                  const struct user_code *user_code)
{
    AUTO_FREE struct frame_facts *facts = xcalloc(catalog->frames.count, sizeof *facts);
    for (size_t i = 0; i < catalog->frames.count; i++)
        facts[i] = read_frame(catalog, &catalog->frames.items[i], user_code);

    const char *nothing = catalog_keep(catalog, "");
    struct origin *by_stack = xcalloc(catalog->stacks.count, sizeof *by_stack);
    by_stack[0] = (struct origin){.module_class = nothing, .operator_name = nothing};
    for (uint32_t id = 1; id < catalog->stacks.count; id++) {
        const struct stack *stack = &catalog->stacks.items[id];
        by_stack[id] = by_stack[stack->caller];
        const struct frame_facts *caller = &facts[catalog->stacks.items[stack->caller].frame];
        /* What an installed optimizer calls of the user's is a closure, whatever its name. */
        if (facts[stack->frame].is_user && !caller->is_user &&
            caller->evidence.set & SEEN_OPTIMIZER)
            by_stack[id].evidence &= ~SEEN_OPTIMIZER;
        descend(&by_stack[id], id, stack_frame(catalog, id), &facts[stack->frame], nothing);
    }
    *origins = (struct origins){.catalog = catalog, .by_stack = by_stack};
}

void origins_deinit(struct origins *origins)
{
    free(origins->by_stack);
    origins->by_stack = NULL;
}

/* Without Python: the operator or autograd node, or else the function that called CUDA. */
static uint32_t native_site(const struct origins *origins, uint32_t stack)
{
    const struct catalog *catalog = origins->catalog;
    uint32_t caller = 0;
    while ((caller = stack_caller(catalog, stack)) &&
           (origin_of(origins, caller)->operator_name[0] ||
            is_cuda_frame(stack_frame(catalog, stack)) ||
            !fnmatch("c10::cuda::*", stack_frame(catalog, stack)->function, 0)))
        stack = caller;
    return stack;
}

struct call_site call_site_of(const struct origins *origins, uint32_t stack)
{
    const struct origin *origin = origin_of(origins, stack);
    uint32_t line = origin->user ?: origin->model ?: origin->python ?: native_site(origins, stack);
    return (struct call_site){
        .line = stack_frame(origins->catalog, line),
        .inner = stack_frame(origins->catalog, origin->model == line ? 0 : origin->model),
    };
}

const char *origin_layer_kind(const struct origin *origin)
{
    static const struct {
        uint64_t evidence;
        const char *name;
    } kinds[] = {
        {SEEN_LOSS, "loss"}, {SEEN_NORM, "norm"},           {SEEN_ATTENTION, "attention"},
        {SEEN_MLP, "mlp"},   {SEEN_EMBEDDING, "embedding"},
    };
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (origin->evidence & kinds[i].evidence)
            return kinds[i].name;
    return "other";
}
