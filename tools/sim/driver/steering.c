/* Warns, and raises a doubt, where a value that no kernel computed may steer a script. */
#include <dlfcn.h>
#include <execinfo.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

#include "tools/sim/driver/script.h"
#include "tools/sim/driver/source.h"
#include "tools/sim/driver/warnings.h"
#include "tools/sim/environment.h"

/* More bytes than this are most likely a result on its way to be saved or sent. */
#define LARGEST_COUNTS 4096
#define MOST_WARNINGS 20

struct effect {
    const char *what;
    enum trace_direction direction;
    bool is_harmless; /* to memory: it gets a warning, and raises no doubt */
};

static const struct effect
    no_overflow = {"GradScaler finds no overflow here, so it never skips a step",
                   .is_harmless = true},
    sized_by_data = {"the simulated GPU got this selection right for this data, but other data may "
                     "need more memory",
                     .is_harmless = true},
    generation = {"generation makes only token 0 here, so it stops at its length limit, or at once "
                  "if 0 ends a sequence",
                  .direction = TRACE_NEEDS_LESS},
    no_routing = {"expert routing is not real here, so experts get too few tokens",
                  .direction = TRACE_NEEDS_MORE},
    even_routing = {"what topk, argmax or sort chooses is unknown, so routing is taken to be even "
                    "(--routing worst tries the other extreme)",
                    .direction = TRACE_NEEDS_MORE},
    worst_routing = {"what topk, argmax or sort chooses is unknown, so routing is taken to send "
                     "nearly all tokens to the same experts",
                     .direction = TRACE_NEEDS_LESS},
    full = {"a selection (a mask, nonzero, unique) depends on unknown values, so it is taken to "
            "keep everything",
            .direction = TRACE_NEEDS_LESS},
    too_small = {"a tensor's size depends on unknown values, which count as 0 here",
                 .direction = TRACE_NEEDS_MORE},
    other_choice = {"what topk, argmax or sort chooses is unknown and taken to be spread evenly, "
                    "but it steers the script",
                    .direction = TRACE_NEEDS_EITHER},
    other_path = {"an unknown value steers the script, so a real run may take another path",
                  .direction = TRACE_NEEDS_EITHER};

enum evidence {
    IN_FILE,     /* of the innermost Python frame */
    IN_FUNCTION, /* its name or its class, in any letter case */
    IN_OPERATOR, /* a native frame's symbol */
};

struct cause {
    enum evidence evidence;
    const char *text;
    const struct effect *effect;
};

/* Whatever the value is. The first that matches counts. One with no effect only stores, shows or
 * scales by the value. */
static const struct cause places[] = {
    {IN_FILE, "torch/serialization.py", NULL}, {IN_FILE, "torch/storage.py", NULL},
    {IN_FILE, "/safetensors/", NULL},          {IN_FILE, "torch/_tensor_str.py", NULL},
    {IN_FUNCTION, "Tensor.__format__", NULL},  {IN_FILE, "grad_scaler.py", &no_overflow},
    {IN_FUNCTION, "overflow", NULL},           {IN_FUNCTION, "inf_or_nan", NULL},
    {IN_FUNCTION, "clip_grad", NULL},          {IN_FUNCTION, "grad_norm", NULL},
    {IN_FILE, "torch/nn/init.py", NULL},       {IN_FILE, "_random_ops", NULL},
    {IN_FILE, "/generation/", &generation},
};

/* Here a value steers, whatever the script's line looks like. */
static const struct cause sizings[] = {
    {IN_OPERATOR, "bincount", &too_small},
    {IN_OPERATOR, "repeat_interleave", &too_small},
    {IN_OPERATOR, "one_hot", &too_small},
};

/* TensorFlow's kernels that size their result by its values. */
static const struct cause selections[] = {
    {IN_OPERATOR, "WhereGPUOp", &too_small},
    {IN_OPERATOR, "UniqueOpGPU", &too_small},
    {IN_OPERATOR, "DynamicPartitionOpGPU", &too_small},
    {IN_OPERATOR, "SegmentReductionGPUOp", &too_small},
    {IN_OPERATOR, "NonMaxSuppression", &too_small},
};

static const struct cause routers[] = {
    {IN_FUNCTION, "expert", &no_routing},
    {IN_FUNCTION, "moe", &no_routing},
    {IN_FUNCTION, "rout", &no_routing},
    {IN_OPERATOR, "grouped_mm", &no_routing},
};

struct operators {
    const char *symbols[NATIVE_DEPTH];
    int count;
};

static void find_operators(struct operators *operators)
{
    void *frames[NATIVE_DEPTH];
    int depth = backtrace(frames, NATIVE_DEPTH);
    operators->count = 0;
    for (int i = 0; i < depth; i++) {
        Dl_info frame;
        if (!dladdr((char *)frames[i] - 1, &frame) || !frame.dli_sname)
            continue;
        if (strncmp(frame.dli_sname, "_PyEval", 7) == 0)
            break;
        if (strncmp(frame.dli_sname, "_ZN2at", 6) == 0 || strstr(frame.dli_sname, "10tensorflow"))
            operators->symbols[operators->count++] = frame.dli_sname;
    }
}

static bool is_within(const struct operators *operators, const char *name)
{
    for (int i = 0; i < operators->count; i++)
        if (strstr(operators->symbols[i], name))
            return true;
    return false;
}

static bool matches(const struct cause *cause, const struct python_place *place,
                    const struct operators *operators)
{
    if (cause->evidence == IN_FILE)
        return strstr(place->file, cause->text);
    if (cause->evidence == IN_FUNCTION)
        return strcasestr(place->function, cause->text) ||
               strcasestr(place->self_class, cause->text);
    return is_within(operators, cause->text);
}

#define FIND_CAUSE(causes, place, operators) find_cause(causes, COUNT_OF(causes), place, operators)

static const struct cause *find_cause(const struct cause *causes, size_t count,
                                      const struct python_place *place,
                                      const struct operators *operators)
{
    for (size_t i = 0; i < count; i++)
        if (matches(&causes[i], place, operators))
            return &causes[i];
    return NULL;
}

static const struct effect *effect_of_assuming(enum contents contents)
{
    if (contents == CONTENTS_SPREAD)
        return sim_routes_unevenly() ? &worst_routing : &even_routing;
    return contents == CONTENTS_FULL ? &full : NULL;
}

static const struct effect *effect_of_read(const struct python_place *place, enum reading reading,
                                           enum contents contents)
{
    struct operators operators;
    find_operators(&operators);
    const struct cause *cause = FIND_CAUSE(places, place, &operators);
    if (cause)
        return cause->effect;
    cause = FIND_CAUSE(sizings, place, &operators);
    if (!cause && !source_may_steer(is_within(&operators, "is_nonzero") ? READING_TRUTH : reading))
        return NULL;
    cause = cause ?: FIND_CAUSE(routers, place, &operators);
    /* Elsewhere a choice is no routing: it may be a class, or the next token. */
    if (!cause && contents == CONTENTS_SPREAD && !sim_routes_unevenly())
        return &other_choice;
    if (!cause)
        return contents == CONTENTS_FULL ? &full : &other_path;
    return effect_of_assuming(contents) ?: cause->effect;
}

/* Code that no Python frame has called, such as a backward pass, counts as one place. */
static bool is_new_place(const char *event, enum contents contents)
{
    char subject[64];
    snprintf(subject, sizeof(subject), "%s %d %" PRIx64, event, contents, script_stack_hash());
    return is_first_mention(subject);
}

static doubt_listener *_Atomic listener;

void vramtrace_sim_on_doubt(doubt_listener *new_listener)
{
    listener = new_listener;
}

static void warn(const struct script_position *position, const struct effect *effect)
{
    static atomic_int warnings;
    const struct python_place *inner = &position->innermost, *user = &position->user;
    char through[300] = "", what[600];
    /* An assumption shows in many files, and is one doubt. */
    bool is_local = effect == &other_path || effect == &other_choice || effect == &too_small ||
                    effect == &no_overflow;
    if (is_local && strcmp(inner->file, user->file) != 0)
        snprintf(through, sizeof(through), " (in %.200s)", basename(inner->file));
    snprintf(what, sizeof(what), "%s%s", effect->what, through);
    doubt_listener *tell = listener;
    if (tell && !effect->is_harmless)
        tell(user->file, user->line, effect->direction, what);
    if (warnings < MOST_WARNINGS &&
        say_once("warning: %s:%u%s reads a computed value: %s.", user->file, user->line, through,
                 effect->what) &&
        ++warnings == MOST_WARNINGS)
        say_once("warning: further reads of computed values are not listed.");
}

void warn_of_computed_value(size_t size, enum contents contents)
{
    struct script_position position;
    if (!is_new_place("read", contents) || !script_position(&position))
        return;
    /* Of bare bytes, one 16- or 32-bit number is most likely a loss. */
    const struct operator_hints *hints = vramtrace_sim_hints();
    bool is_integer =
        hints->reads == READS_INTEGERS || (hints->reads == READS_BYTES && size != 2 && size != 4);
    bool is_count = is_integer && size <= LARGEST_COUNTS;
    const struct effect *effect =
        effect_of_read(&position.innermost, is_count ? READING_COUNT : READING_AMOUNT, contents);
    if (effect)
        warn(&position, effect);
}

void vramtrace_sim_sized_by(enum contents contents)
{
    if (!is_new_place("size", contents))
        return;
    struct script_position position = {0};
    if (!script_position(&position) && contents == CONTENTS_EXACT)
        return;
    const struct cause *cause = FIND_CAUSE(places, &position.innermost, &(struct operators){0});
    if (cause && (!cause->effect || contents == CONTENTS_EXACT))
        return;
    warn(&position, contents == CONTENTS_EXACT ? &sized_by_data
                                               : effect_of_assuming(contents) ?: &too_small);
}

void warn_of_foreign_selection(void)
{
    void *frames[NATIVE_DEPTH];
    uint64_t hash = script_stack_hash();
    for (int depth = backtrace(frames, NATIVE_DEPTH); depth-- > 0;)
        hash = 31 * hash + (uintptr_t)frames[depth];
    char subject[32];
    snprintf(subject, sizeof(subject), "launch %" PRIx64, hash);
    if (!is_first_mention(subject))
        return;
    struct script_position position = {0};
    struct operators operators;
    script_position(&position);
    find_operators(&operators);
    const struct cause *cause = FIND_CAUSE(selections, &position.innermost, &operators);
    if (cause)
        warn(&position, cause->effect);
}
