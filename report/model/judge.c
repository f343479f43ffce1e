#include "report/model/judge.h"

#include "report/model/leaves.h"
#include "report/model/outputs.h"
#include "report/model/running_weights.h"

/* This batch, the last, and one that is being fetched. */
#define MOST_BATCHES_HELD 3

/* All that is known of one block. */
struct case_file {
    const struct step_tracker *tracker;
    uint64_t evidence;
    unsigned flags;
    unsigned roles, backward; /* enum block_role, enum backward_kind */
    enum verdict cast_of;     /* with BLOCK_CAST: the verdict on the original */
    enum fate fate;
    enum verdict previous; /* on the last block from the same stack */
    const struct shape *shape;
    const struct form *form;
    const struct stack_facts *stack;
    uint64_t address;
    uint32_t shape_id;
    bool batch_like;
    bool is_inside;       /* NOTE_INSIDE */
    bool gathered_weight; /* sharding gathers a flat buffer with as many elements */
};

void judge_init(struct judge *judge, const struct survey *survey)
{
    *judge = (struct judge){.survey = survey, .latest = xcalloc(survey->catalog->stacks.count, 1)};
}

void judge_deinit(struct judge *judge)
{
    free(judge->latest);
}

static bool is_kept(const struct case_file *block)
{
    return block->fate >= FATE_OUTLIVED;
}

static bool is_saved(const struct case_file *block)
{
    /* A hook may drop what it is given, as checkpointing and offloading do. */
    return block->roles & BLOCK_SAVED || (block->roles & BLOCK_PACKED && block->fate >= FATE_SAVED);
}

/* A wrapper's tensors are saved out of the tracer's sight. */
static bool is_known_unsaved(const struct judge *judge, const struct case_file *block)
{
    return judge->survey->roles & (BLOCK_SAVED | BLOCK_PACKED) &&
           !(block->roles & (BLOCK_SAVED | BLOCK_PACKED)) &&
           !(block->evidence & (SEEN_WRAPPER | SEEN_KV_CACHE)) && !block->stack->saves;
}

static bool is_weight_shaped(const struct case_file *block)
{
    return (block->form->has_parameter || block->form->gradients) &&
           (may_be_floating(block->shape) || !block->batch_like);
}

static bool is_like_output(const struct judge *judge, const struct case_file *block)
{
    return judge->output && shape_is_like_output(block->shape, judge->output);
}

/* In the run's last update, state and scratch both last to the end. Earlier updates tell which a
 * line makes; without any, `else_state` does. */
static bool is_last_state(const struct case_file *block, bool else_state)
{
    return block->fate == FATE_LAST &&
           (block->stack->made.rounds == 1 ? else_state
                                           : verdict_bucket(block->previous) == BUCKET_OPTIMIZER);
}

static enum verdict judge_optimizer(const struct case_file *block)
{
    /* ZeRO's optimizer also moves the flattened 16-bit weights. */
    if (block->evidence & SEEN_DEEPSPEED && block->evidence & SEEN_MODULE_INIT && is_kept(block) &&
        dtype_size(block->shape->dtype) == 2)
        return VERDICT_MODEL_MAKING;
    bool new_state = is_last_state(block, block->evidence & SEEN_OP_CREATION);
    return is_kept(block) || new_state ? VERDICT_OPTIMIZER_KEEPS : VERDICT_OPTIMIZER_SCRATCH;
}

static enum verdict judge_communication(const struct judge *judge, const struct case_file *block,
                                        enum place place)
{
    if (block->evidence & SEEN_DDP_BUCKET && !judge->survey->leaves_gradients &&
        judge->survey->rounds.count > 1)
        return VERDICT_GRADIENT_STORE;
    /* FSDP's reduced gradients outlast backward. ZeRO zeroes a home for them beforehand. */
    if (block->evidence & SEEN_GRADIENT_STORE && block->fate >= FATE_SURVIVED &&
        (place >= PLACE_BACKWARD || !(block->evidence & SEEN_OP_EMPTY)))
        return VERDICT_GRADIENT_STORE;
    return VERDICT_COLLECTIVE;
}

static enum verdict judge_backward(struct judge *judge, const struct case_file *block)
{
    if (block->evidence & SEEN_BACKWARD_SEED)
        return VERDICT_BACKWARD_SCRATCH;
    /* Backward has passed the loss when it comes to the first layer with weights. */
    if (block->evidence & SEEN_MATMUL ||
        (is_weight_shaped(block) && block->shape->elements != 1 && !is_like_output(judge, block)))
        judge->output = NULL;
    if (block->backward & BACKWARD_RETURNS_GRADIENTS && block->fate >= FATE_SURVIVED &&
        judge->survey->rounds.items[block->tracker->round] & ROUND_INNER)
        return VERDICT_INNER_GRADIENT;
    bool interrupted = judge->survey->rounds.items[block->tracker->round] & ROUND_INTERRUPTED;
    if (block->fate >= FATE_SURVIVED && may_be_floating(block->shape) &&
        (block->form->has_parameter || !(interrupted || block->batch_like)))
        return VERDICT_LEFT_BY_BACKWARD;
    if (block->fate >= FATE_SURVIVED && !interrupted)
        return VERDICT_NO_EVIDENCE;
    return is_like_output(judge, block) ? VERDICT_LOSS : VERDICT_BACKWARD_SCRATCH;
}

/* Where the cast was not seen: autocast casts an operator's arguments from the last to the first,
 * so the weight comes before an input that happens to have its shape. */
static bool is_weight_cast(struct judge *judge, const struct case_file *block, uint32_t stack)
{
    if (block->roles & BLOCK_CAST)
        return verdict_bucket(block->cast_of) == BUCKET_PARAMETER ||
               block->cast_of == VERDICT_COLLECTIVE;
    /* Compiled code casts out of sight. More copies than weights means activations of that shape.
     */
    if (block->evidence & SEEN_COMPILED && block->form->compiled_copies)
        return dtype_is_floating(block->shape->dtype) &&
               dtype_size(block->shape->dtype) < block->form->parameter_width &&
               block->form->compiled_copies <= block->form->parameters;
    if (!(block->evidence & SEEN_AUTOCAST) || block->evidence & SEEN_LOSS ||
        judge->weight_cast_stack == stack)
        return false;
    unsigned width = dtype_size(block->shape->dtype);
    bool of_parameter = block->form->has_parameter && width <= block->form->parameter_width;
    if (!of_parameter &&
        !(block->gathered_weight && block->evidence & SEEN_MATMUL && block->shape->rank <= 2))
        return false;
    if (block->shape->rank > 1)
        judge->weight_cast_stack = stack;
    return true;
}

static enum verdict judge_forward(const struct judge *judge, const struct case_file *block)
{
    if (block->fate == FATE_SAVED)
        return VERDICT_SAVED;
    if (is_saved(block))
        return VERDICT_HELD_FROM_FORWARD;
    if (block->fate == FATE_LONG && block->stack->made.rounds == 1 && !block->stack->saves &&
        judge->survey->steps > 2)
        return VERDICT_KEPT_ONCE;
    if (is_known_unsaved(judge, block) && block->fate >= FATE_SURVIVED)
        return block->fate == FATE_SURVIVED ? VERDICT_HELD_UNSAVED : VERDICT_KEPT_UNSAVED;
    if (is_known_unsaved(judge, block))
        return VERDICT_FORWARD_SCRATCH;
    if (block->fate >= FATE_SURVIVED)
        return VERDICT_HELD_FROM_FORWARD;
    /* Where a failure came before backward could free it, earlier steps may show what it was for.
     */
    bool cut_short = block->tracker->pass_flags & PASS_INTERRUPTED ||
                     block->tracker->round + 1 == judge->survey->rounds.count;
    if (cut_short && block->fate >= FATE_LAST &&
        (block->stack->saves || block->stack->made.rounds == 1))
        return VERDICT_HELD_FROM_FORWARD;
    return VERDICT_FORWARD_SCRATCH;
}

static enum verdict judge_pass(const struct judge *judge, const struct case_file *block)
{
    if (block->evidence & SEEN_BATCH_LOADING)
        return VERDICT_BATCH;
    if (block->tracker->phase == PHASE_FORWARD)
        return judge_forward(judge, block);
    return VERDICT_INFERENCE;
}

static enum verdict judge_model_making(const struct judge *judge, const struct case_file *block)
{
    if (block->fate == FATE_BRIEF && !(block->evidence & SEEN_MODULE_MOVE))
        return VERDICT_SHORT_LIVED;
    if (block->evidence & SEEN_MODEL_MAKING)
        return VERDICT_MODEL_MAKING;
    if (is_running_weight(judge->survey, block->address, block->shape_id))
        return VERDICT_WORKING_COPY;
    if (!block->form->has_parameter)
        return VERDICT_NO_EVIDENCE;
    return judge->survey->rounds.count > 1 && block->tracker->round ? VERDICT_IDLE_COPY
                                                                    : VERDICT_WORKING_COPY;
}

/* After backward and before the next forward: an optimizer that the user wrote. */
static bool is_update(const struct case_file *block)
{
    if (!steps_in_update(block->tracker) || block->tracker->phase == PHASE_INFERENCE ||
        block->evidence & SEEN_OP_RANDOM)
        return false;
    bool moved = block->evidence & (SEEN_OP_COPY | SEEN_OP_GATHER);
    /* Factored state and preconditioners have shapes of their own. */
    if (!is_weight_shaped(block))
        return block->flags & EVENT_GRAD_OFF && !moved && !block->batch_like &&
               block->shape->elements > 1 && block->stack->made.rounds == 1;
    /* A batch in a weight's shape is moved with grad mode on, and one at a time. */
    return !block->batch_like || !moved || block->flags & EVENT_GRAD_OFF ||
           block->stack->most_live > MOST_BATCHES_HELD;
}

static enum verdict judge_update(const struct judge *judge, const struct case_file *block)
{
    const struct survey *survey = judge->survey;
    if (block->stack->replaces && block->fate >= FATE_LAST) {
        const struct founder *old = &survey->founders.items[block->stack->replaces - 1];
        if (old->decided && verdict_bucket(old->verdict) == BUCKET_PARAMETER)
            return VERDICT_REPLACES_PARAMETER;
    }
    /* A loop over the weights leaves its last scratch tensor in a variable, but not one for each.
     */
    bool one_for_each =
        block->stack->most_live >= survey->gradient_count && survey->gradient_count > 1;
    if (one_for_each && block->evidence & SEEN_OP_COPY &&
        block->stack->made.rounds >= survey->steps && block->fate != FATE_LONG)
        return VERDICT_GRADIENT_COPY;
    if (block->fate == FATE_LONG || (one_for_each && is_kept(block)) ||
        is_last_state(block, one_for_each) ||
        (block->fate == FATE_SURVIVED && block->stack->made.rounds == 1))
        return is_weight_shaped(block) ? VERDICT_PARAMETER_TWIN : VERDICT_MADE_BY_UPDATE;
    return VERDICT_OPTIMIZER_SCRATCH;
}

/* Outside the model, with nothing to go by but shape and lifetime. */
static enum verdict judge_data(const struct case_file *block)
{
    if (block->fate == FATE_LAST && !block->tracker->step)
        return VERDICT_NO_EVIDENCE;
    if (!is_kept(block))
        return VERDICT_SHORT_LIVED;
    bool piles_up = block->fate == FATE_LONG && block->stack->made.rounds > 2 &&
                    block->stack->most_live > MOST_BATCHES_HELD;
    if (piles_up && !(block->evidence & (SEEN_OP_RANDOM | SEEN_OP_COPY)))
        return VERDICT_NO_EVIDENCE;
    /* Integers that autograd saves are indices, such as a graph's edges. */
    if (block->batch_like || (is_saved(block) && !may_be_floating(block->shape)))
        return block->fate == FATE_LONG ? VERDICT_RESIDENT_DATA : VERDICT_BATCH;
    bool made_each_step = is_made_from_data(block->evidence) && block->fate != FATE_LONG &&
                          block->stack->made.rounds > 1;
    return made_each_step && block->shape->elements != 1 ? VERDICT_BATCH : VERDICT_NO_EVIDENCE;
}

/* Joining, indexing and casting also happen between layers, where a batch is seldom fetched. */
static bool is_computed(const struct case_file *block)
{
    if (!may_be_floating(block->shape))
        return false;
    if (block->evidence & SEEN_OP_DERIVED)
        return block->is_inside || (block->tracker->forward_begun && is_saved(block));
    return block->evidence & SEEN_OP_GATHER && block->is_inside;
}

static enum verdict judge_outside(const struct judge *judge, const struct case_file *block)
{
    if (block->evidence & (SEEN_MODEL_MAKING | SEEN_DEEPCOPY))
        return judge_model_making(judge, block);
    if (block->stack->replaces_weights && block->fate >= FATE_LAST)
        return VERDICT_REPLACES_PARAMETER;
    if (block->evidence & SEEN_TORCH_LOAD)
        return is_kept(block) ? VERDICT_LOADED_AND_KEPT : VERDICT_SHORT_LIVED;
    if (block->evidence & SEEN_BATCH_LOADING)
        return VERDICT_BATCH;
    if (block->evidence & SEEN_GRADIENT_CARE)
        return is_kept(block) ? VERDICT_NO_EVIDENCE : VERDICT_OPTIMIZER_SCRATCH;
    bool is_kept_by_graph = is_saved(block) && block->flags & EVENT_GRAD_ON &&
                            block->fate == FATE_LONG && !(block->roles & BLOCK_LEAF);
    if (is_update(block) && !is_kept_by_graph)
        return judge_update(judge, block);

    bool in_forward = block->tracker->forward_begun;
    bool from_data = is_made_from_data(block->evidence) && !is_computed(block);
    if (block->is_inside && !from_data && !is_like_output(judge, block))
        return judge_pass(judge, block);
    /* Targets have the output's shape too, but the script holds them. */
    bool target = from_data && (block->evidence & SEEN_OP_RANDOM ||
                                (is_kept(block) && block->fate != FATE_SAVED));
    if ((in_forward || block->tracker->phase == PHASE_INFERENCE) && !target &&
        is_like_output(judge, block))
        return VERDICT_LOSS;
    if (in_forward && !from_data && block->shape->elements == 1)
        return VERDICT_LOSS;
    if (!from_data && (in_forward || is_saved(block)))
        return judge_forward(judge, block);
    return judge_data(block);
}

/* A class's name only settles what its tensors' behaviour leaves open. */
static bool is_average(const struct case_file *block)
{
    return block->evidence & SEEN_AVERAGING && block->form->gradients &&
           !block->tracker->forward_begun &&
           !(block->roles & (BLOCK_SAVED | BLOCK_PACKED | BLOCK_LEAF));
}

static bool is_workspace(const struct case_file *block)
{
    bool may_be_bytes =
        block->shape->dtype == DTYPE_UINT8 ||
        (block->shape->rank == SHAPE_UNKNOWN_RANK && !(block->evidence & SEEN_RESULT));
    return block->evidence & SEEN_WORKSPACE ||
           (block->evidence & SEEN_CUDNN && block->fate <= FATE_LAST && may_be_bytes);
}

static enum verdict judge_block(struct judge *judge, const struct case_file *block,
                                const struct event *event, uint8_t note)
{
    enum place place = place_of(block->evidence, event->flags);
    if (judge->weight_cast_stack != event->stack)
        judge->weight_cast_stack = 0;
    if (note & NOTE_STARTS_PASS && !(block->tracker->pass_flags & PASS_CONTINUES) &&
        block->tracker->phase == PHASE_INFERENCE)
        judge->output = NULL;
    if (is_workspace(block))
        return VERDICT_LIBRARY_WORKSPACE;
    if (block->evidence & SEEN_COMPILING && block->fate <= FATE_LOCAL)
        return VERDICT_TRIAL;
    if (block->evidence & SEEN_KV_CACHE && place < PLACE_PASS)
        return VERDICT_KV_CACHE;
    if (block->evidence & SEEN_COMMUNICATION)
        return judge_communication(judge, block, place);
    if (block->roles & BLOCK_WEIGHT && !(block->evidence & (SEEN_DEEPCOPY | SEEN_AVERAGING)))
        return VERDICT_MODEL_MAKING;
    if (place != PLACE_PASS && (block->evidence & SEEN_OPTIMIZER || is_average(block)))
        return judge_optimizer(block);
    /* With create_graph=True, what the new graph does not save is a gradient like any other. */
    if (place == PLACE_BACKWARD ||
        (builds_graph(block->evidence, block->flags) && block->backward & BACKWARD_CREATES_GRAPH &&
         !is_saved(block) && block->fate != FATE_SAVED))
        return judge_backward(judge, block);
    if (is_weight_cast(judge, block, event->stack))
        return VERDICT_AUTOCAST_WEIGHT;
    if (place == PLACE_RECOMPUTE)
        return block->fate >= FATE_SAVED || block->roles & (BLOCK_SAVED | BLOCK_PACKED)
                   ? VERDICT_RECOMPUTED
                   : VERDICT_BACKWARD_SCRATCH;
    if (note & NOTE_OUTPUT) {
        judge->output = block->shape;
        return VERDICT_MODEL_OUTPUT;
    }
    if (note & NOTE_RESULT && !is_saved(block) && block->fate != FATE_SAVED)
        return VERDICT_MODEL_OUTPUT;
    if (block->evidence & SEEN_LOSS && may_be_floating(block->shape))
        return VERDICT_LOSS;
    return place == PLACE_PASS ? judge_pass(judge, block) : judge_outside(judge, block);
}

enum verdict judge_allocation(struct judge *judge, const struct step_tracker *tracker,
                              const struct event *event, uint64_t allocation, enum verdict cast_of)
{
    const struct survey *survey = judge->survey;
    uint8_t note = *survey_note(survey, allocation);
    uint8_t *latest = &judge->latest[event->stack];
    const struct founder *founder = NULL;
    if (judge->founder < survey->founders.count &&
        survey->founders.items[judge->founder].allocation == allocation)
        founder = &survey->founders.items[judge->founder++];

    struct case_file block = {
        .tracker = tracker,
        .evidence = origin_of(survey->origins, event->stack)->evidence,
        .flags = event->flags,
        .roles = event->roles,
        .backward = event->backward,
        .cast_of = cast_of,
        .fate = note & NOTE_FATE,
        .previous = *latest ? *latest - 1 : VERDICT_NO_EVIDENCE,
        .shape = &survey->catalog->shapes.items[event->shape],
        .form = survey_form(survey, event->shape),
        .stack = &survey->stacks[event->stack],
        .address = event->address,
        .shape_id = event->shape,
        .is_inside = note & NOTE_INSIDE,
        .batch_like = survey->shapes[event->shape].batch_like,
        .gathered_weight = survey->forms[survey->shapes[event->shape].flat_form].gathered,
    };
    enum verdict verdict = VERDICT_NO_EVIDENCE;
    if (founder && founder->decided)
        verdict = founder->verdict;
    else if (event->roles & BLOCK_LEAF && place_of(block.evidence, event->flags) == PLACE_OUTSIDE &&
             is_trained_leaf(survey, allocation, event->stack, event->shape))
        verdict = VERDICT_HAS_GRADIENT;
    else if (held_verdict(event->roles, block.evidence))
        verdict = held_verdict(event->roles, block.evidence);
    else if (block.fate == FATE_UNKNOWN && *latest)
        verdict = block.previous;
    else if (event->stack || event->flags & EVENT_IN_BACKWARD)
        verdict = judge_block(judge, &block, event, note);
    *latest = (uint8_t)(verdict + 1);
    return verdict;
}
