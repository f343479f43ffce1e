#include "report/model/xla/calls.h"

#include <string.h>

#include "report/model/xla/arguments.h"

#define MODEL_WORK (SEEN_MODULE_CALL | SEEN_BACKWARD | SEEN_OPTIMIZER)

struct argument {
    struct live_request block;
    uint32_t slot;
    struct argument_name name;
    bool is_donated, is_replaced;
};

/* A request of a compiled function's. */
struct result {
    uint64_t request, bytes;
    uint32_t slot, stack, shape;
    bool failed;
};

struct function {
    uint64_t evidence; /* of the frames that traced it */
    bool feeds_itself; /* it has been given weights that it made */
};

struct calls {
    uint64_t *traced; /* by stack: the evidence of the nodes that were made below it */
    ARRAY(struct function) functions;  /* by the text of their names */
    ARRAY(struct argument_name) names; /* by text */
    ARRAY(uint32_t) listed;            /* by frame: a place among the labels' functions, plus one */

    /* Of the outermost call. */
    unsigned depth;
    uint32_t function;
    bool differentiates, is_taped;
    bool takes[ARGUMENT_ROLE_COUNT];
    ARRAY(struct argument) arguments;
    ARRAY(struct result) results;
};

struct calls *calls_create(const struct labelling *labelling)
{
    struct calls *calls = xcalloc(1, sizeof *calls);
    calls->traced = xcalloc(labelling->catalog->stacks.count, sizeof *calls->traced);
    return calls;
}

void calls_destroy(struct calls *calls)
{
    free(calls->traced);
    ARRAY_FREE(&calls->functions);
    ARRAY_FREE(&calls->names);
    ARRAY_FREE(&calls->listed);
    ARRAY_FREE(&calls->arguments);
    ARRAY_FREE(&calls->results);
    free(calls);
}

bool calls_are_under_way(const struct calls *calls)
{
    return calls->depth;
}

static void see_trace(struct labelling *labelling, uint32_t stack)
{
    uint64_t evidence = origin_of(labelling->origins, stack)->evidence;
    if (evidence & SEEN_MODEL_MAKING)
        return;
    labelling->labels->evidence |= evidence;
    for (; stack; stack = stack_caller(labelling->catalog, stack))
        labelling->calls->traced[stack] |= evidence;
}

/* A function is traced and called from different lines of TensorFlow's, below one common frame. */
static uint64_t traced_for(const struct labelling *labelling, uint32_t stack)
{
    if (origin_of(labelling->origins, stack)->evidence & SEEN_MODEL_MAKING)
        return 0;
    for (; stack && strstr(stack_frame(labelling->catalog, stack)->file, "tensorflow/python/");
         stack = stack_caller(labelling->catalog, stack))
        if (labelling->calls->traced[stack])
            return labelling->calls->traced[stack];
    return 0;
}

static void begin_call(struct labelling *labelling, const struct event *event)
{
    struct calls *calls = labelling->calls;
    struct function *function = ARRAY_AT(&calls->functions, event->text);
    function->evidence = function->evidence ?: traced_for(labelling, event->stack);
    calls->function = event->text;
    calls->differentiates =
        event->bytes & CALL_DIFFERENTIATES || function->evidence & SEEN_BACKWARD;
    calls->is_taped =
        event->bytes & CALL_TAPED ||
        origin_of(labelling->origins, event->stack)->evidence & (MODEL_WORK | SEEN_TAPE);
    memset(calls->takes, 0, sizeof calls->takes);
    if (!calls->is_taped && (calls->differentiates || function->evidence & SEEN_MODULE_CALL))
        labelling->round.is_over = true;
}

static void see_argument(struct labelling *labelling, const struct event *event)
{
    struct calls *calls = labelling->calls;
    struct argument_name *name = ARRAY_AT(&calls->names, event->text);
    if (!name->root)
        *name =
            argument_name_read(labelling->catalog, labelling->catalog->texts.items[event->text]);
    struct argument argument = {*ARRAY_AT(&labelling->live, event->slot), event->slot, *name,
                                .is_donated = event->bytes};
    if (!argument.block.is_live || !calls->depth)
        return;
    /* The model's own operators, run one by one, have arguments such as `kernel` too. */
    enum bucket known = verdict_bucket(label_of(labelling, argument.block.request)->verdict);
    if (calls->is_taped)
        return;
    if (!name->role && calls->differentiates)
        argument.name.role = known == BUCKET_PARAMETER   ? ARGUMENT_WEIGHT
                             : known == BUCKET_OPTIMIZER ? ARGUMENT_STATE
                                                         : ARGUMENT_DATA;
    calls->takes[argument.name.role] = true;
    *ARRAY_PUSH(&calls->arguments) = argument;
}

enum work calls_work(struct labelling *labelling, const struct event *event, enum work otherwise)
{
    struct calls *calls = labelling->calls;
    if (!calls->depth || otherwise != WORK_OTHER ||
        !origin_of(labelling->origins, event->stack)->compiled ||
        origin_of(labelling->origins, event->stack)->evidence & SEEN_MODEL_MAKING)
        return otherwise;
    uint64_t evidence = calls->functions.items[calls->function].evidence;
    if (calls->differentiates)
        return WORK_STEP;
    if (calls->takes[ARGUMENT_GRADIENT] || calls->takes[ARGUMENT_STATE] ||
        (evidence & MODEL_WORK) == SEEN_OPTIMIZER)
        return labelling->round.bytes[WORK_STEP] || labelling->round.bytes[WORK_BACKWARD]
                   ? WORK_UPDATE
                   : WORK_OTHER;
    bool initialises = strstr(labelling->catalog->texts.items[calls->function], "init");
    if (!(evidence & SEEN_MODULE_CALL) && (!calls->takes[ARGUMENT_WEIGHT] || initialises))
        return WORK_OTHER;
    labelling->round.is_over |= !calls->results.count;
    return WORK_INFERENCE;
}

void calls_see_request(struct labelling *labelling, const struct event *event,
                       struct live_request *block)
{
    struct calls *calls = labelling->calls;
    const struct origin *origin = origin_of(labelling->origins, event->stack);
    if (!calls->depth || !origin->compiled || origin->evidence & (SEEN_TUNING | SEEN_MODEL_MAKING))
        return;
    if (block)
        block->maker = calls->function + 1;
    *ARRAY_PUSH(&calls->results) = (struct result){labelling->labels->requests.count - 1,
                                                   event->bytes,
                                                   event->slot,
                                                   event->stack,
                                                   event->shape,
                                                   !block};
}

static struct live_request *kept(struct labelling *labelling, const struct result *result)
{
    struct live_request *block = result->failed ? NULL : &labelling->live.items[result->slot];
    return block && block->is_live && block->request == result->request ? block : NULL;
}

static bool is_floating_array(const struct labelling *labelling, const struct argument *argument)
{
    const struct shape *shape = &labelling->catalog->shapes.items[argument->block.shape];
    return shape->dtype == DTYPE_UNKNOWN || dtype_is_floating(shape->dtype);
}

/* Whether the call gives back as many arrays of each size as these arguments have, or takes their
 * place. `left[0]` counts its results. */
static bool comes_back(struct labelling *labelling, const struct argument *first,
                       const struct argument *end, bool needs_weights)
{
    bool all = true, any = false;
    for (const struct argument *argument = first; argument < end; argument++) {
        struct size_class *class = size_class_of(labelling, argument->block.shape);
        if (!is_floating_array(labelling, argument))
            continue;
        any = true;
        all &= (argument->is_donated || class->left[0]) && (!needs_weights || class->left[1]);
    }
    return all && any;
}

/* Where names say nothing: the first argument that comes back is the weights, and later ones in
 * their sizes are the optimizer's. */
static void name_by_results(struct labelling *labelling)
{
    struct calls *calls = labelling->calls;
    struct argument *arguments = calls->arguments.items, *last = arguments + calls->arguments.count;
    ARRAY_FOREACH (result, &calls->results)
        size_class_of(labelling, result->shape)->left[0] += kept(labelling, result) != NULL;
    for (struct argument *first = arguments, *end = first; first < last; first = end) {
        bool is_named = false;
        for (; end < last && end->name.root == first->name.root; end++)
            is_named |= end->name.role;
        bool has_weights = calls->takes[ARGUMENT_WEIGHT];
        bool is_found = !is_named && comes_back(labelling, first, end, has_weights);
        for (struct argument *argument = first; argument < end; argument++) {
            if (is_found)
                argument->name.role = has_weights ? ARGUMENT_STATE : ARGUMENT_WEIGHT;
            calls->takes[argument->name.role] = true;
            size_class_of(labelling, argument->block.shape)->left[1] |=
                argument->name.role == ARGUMENT_WEIGHT;
        }
    }
    ARRAY_FOREACH (result, &calls->results)
        size_class_of(labelling, result->shape)->left[0] = 0;
    ARRAY_FOREACH (argument, &calls->arguments)
        size_class_of(labelling, argument->block.shape)->left[1] = 0;
}

static void judge_arguments(struct labelling *labelling)
{
    struct calls *calls = labelling->calls;
    bool runs_model = calls->differentiates || calls->takes[ARGUMENT_WEIGHT];
    ARRAY_FOREACH (argument, &calls->arguments) {
        struct live_request *block = &argument->block;
        struct label *label = label_of(labelling, block->request);
        enum bucket bucket = verdict_bucket(label->verdict);
        enum verdict verdict = label->verdict;
        if (argument->name.role == ARGUMENT_WEIGHT && bucket != BUCKET_PARAMETER)
            verdict = block->maker && labelling->passes.count ? VERDICT_REPLACES_PARAMETER
                                                              : VERDICT_PASSED_AS_WEIGHT;
        else if (argument->name.role == ARGUMENT_STATE)
            verdict = VERDICT_PASSED_AS_STATE;
        else if (argument->name.role == ARGUMENT_DATA && runs_model &&
                 (bucket == BUCKET_OTHER || bucket == BUCKET_TEMPORARY) &&
                 labelling->catalog->shapes.items[block->shape].elements != 1)
            verdict = VERDICT_BATCH;
        if (argument->name.role == ARGUMENT_WEIGHT && block->maker == calls->function + 1)
            calls->functions.items[calls->function].feeds_itself = true;
        const struct live_request *now = &labelling->live.items[argument->slot];
        if (now->is_live && now->request == block->request)
            give_verdict(labelling, block, verdict);
        else
            label->verdict = (uint8_t)verdict;
    }
}

static struct compiled_function *listed_function(struct labelling *labelling, uint32_t stack)
{
    uint32_t compiled = origin_of(labelling->origins, stack)->compiled;
    uint32_t *place =
        ARRAY_AT(&labelling->calls->listed, labelling->catalog->stacks.items[compiled].frame);
    if (!*place) {
        *ARRAY_PUSH(&labelling->labels->functions) = (struct compiled_function){
            stack_frame(labelling->catalog, compiled)->function, .stack = stack};
        *place = (uint32_t)labelling->labels->functions.count;
    }
    return &labelling->labels->functions.items[*place - 1];
}

static void name_undonated(const struct calls *calls, struct compiled_function *function)
{
    size_t count = 0;
    memset((void *)function->undonated, 0, sizeof function->undonated);
    ARRAY_FOREACH (argument, &calls->arguments) {
        enum argument_role role = argument->name.role;
        if (!argument->is_donated && (role == ARGUMENT_WEIGHT || role == ARGUMENT_STATE) &&
            argument->is_replaced && count < MOST_UNDONATED_NAMES &&
            (!count || function->undonated[count - 1] != argument->name.root))
            function->undonated[count++] = argument->name.root;
    }
}

/* Results in the sizes of the weights and state that came in are their successors, or else their
 * gradients. Returns the bytes of the successors. */
static uint64_t judge_successors(struct labelling *labelling, bool updates)
{
    struct calls *calls = labelling->calls;
    uint64_t twice = 0;
    ARRAY_FOREACH (argument, &calls->arguments)
        if (!argument->is_donated &&
            (argument->name.role == ARGUMENT_WEIGHT || argument->name.role == ARGUMENT_STATE))
            size_class_of(labelling, argument->block.shape)
                ->left[argument->name.role == ARGUMENT_STATE]++;
    ARRAY_FOREACH (result, &calls->results) {
        struct live_request *block = kept(labelling, result);
        uint32_t *left = size_class_of(labelling, result->shape)->left;
        if (!(left[0] || left[1]) || (!block && !labelling->round.failed))
            continue;
        enum verdict verdict = !left[0]  ? VERDICT_PASSED_AS_STATE
                               : updates ? VERDICT_REPLACES_PARAMETER
                                         : VERDICT_WEIGHTS_GRADIENT;
        left[!left[0]]--;
        twice += updates ? result->bytes : 0;
        if (block)
            give_verdict(labelling, block, verdict);
        else
            label_of(labelling, result->request)->verdict = (uint8_t)verdict;
    }
    /* A frozen model beside the trained one gets no successor. */
    for (size_t i = calls->arguments.count; i-- > 0;) {
        struct argument *argument = &calls->arguments.items[i];
        enum argument_role role = argument->name.role;
        if (argument->is_donated || (role != ARGUMENT_WEIGHT && role != ARGUMENT_STATE))
            continue;
        uint32_t *left =
            &size_class_of(labelling, argument->block.shape)->left[role == ARGUMENT_STATE];
        argument->is_replaced = !*left;
        *left -= *left != 0;
    }
    return twice;
}

static void judge_results(struct labelling *labelling)
{
    struct calls *calls = labelling->calls;
    const struct function *called = &calls->functions.items[calls->function];
    bool updates = calls->takes[ARGUMENT_STATE] || calls->takes[ARGUMENT_GRADIENT] ||
                   called->feeds_itself || called->evidence & SEEN_OPTIMIZER;
    labelling->round.updates |= updates;
    uint64_t twice = updates || calls->differentiates ? judge_successors(labelling, updates) : 0;
    bool runs_model = !calls->is_taped && (calls->differentiates || calls->takes[ARGUMENT_WEIGHT] ||
                                           called->evidence & SEEN_MODULE_CALL);
    const struct result *largest = NULL;
    ARRAY_FOREACH (result, &calls->results) {
        struct label *label = label_of(labelling, result->request);
        bool has_shape = labelling->catalog->shapes.items[result->shape].rank >= 0;
        if (label->verdict)
            continue;
        if (!kept(labelling, result) && !has_shape && (!largest || result->bytes > largest->bytes))
            largest = result;
        else if (has_shape && called->evidence) /* TensorFlow's own copy of an argument */
            label->verdict = VERDICT_BATCH;
        else if (runs_model && kept(labelling, result))
            label->verdict = VERDICT_COMPILED_RESULT;
    }
    if (!calls->results.items || (!largest && !runs_model && !twice))
        return;
    struct compiled_function *function =
        listed_function(labelling, (largest ?: calls->results.items)->stack);
    function->calls++;
    function->trains |= calls->differentiates;
    if (largest)
        label_of(labelling, largest->request)->verdict = VERDICT_COMPILED_BLOCK;
    if (largest && largest->bytes > function->temporaries) {
        function->temporaries = largest->bytes;
        function->stack = largest->stack;
    }
    if (twice > function->held_twice) {
        function->held_twice = twice;
        name_undonated(calls, function);
    }
}

void calls_finish(struct labelling *labelling)
{
    struct calls *calls = labelling->calls;
    if (calls->differentiates)
        name_by_results(labelling);
    judge_arguments(labelling);
    if (calls->results.count)
        judge_results(labelling);
    calls->depth = calls->arguments.count = calls->results.count = 0;
}

void calls_see(struct labelling *labelling, const struct event *event)
{
    struct calls *calls = labelling->calls;
    if (event->kind == EVENT_ARGUMENT)
        see_argument(labelling, event);
    else if (event->bytes & CALL_TRACES)
        see_trace(labelling, event->stack);
    else if (!(event->bytes & CALL_RETURNS) && !calls->depth++)
        begin_call(labelling, event);
    else if (event->bytes & CALL_RETURNS && calls->depth && !--calls->depth)
        calls_finish(labelling);
}
