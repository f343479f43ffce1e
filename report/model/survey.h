/* The first reading of a device's events. It finds the forward and backward passes and how each
 * block ends, and keeps two bytes for each allocation. Private to the model. */
#pragma once

#include "report/model/calls.h"
#include "report/model/verdict.h"
#include "report/read/source.h"

/* How long a block lived, against the passes. */
enum fate {
    FATE_BRIEF,    /* gone within a few allocations */
    FATE_LOCAL,    /* gone before any pass began or ended */
    FATE_LAST,     /* no pass began or ended, but it was there at the last allocation */
    FATE_OUTLIVED, /* saw a forward pass begin or end, but no backward pass */
    FATE_SAVED,    /* freed by a backward pass that it was made ahead of */
    FATE_SURVIVED, /* there at the end of one backward pass */
    FATE_LONG,     /* there at the end of several */
    FATE_UNKNOWN,  /* began or ended in a gap */
};

/*  7        6        5        4          3       2   1   0
 * | inside | result | output | backward | pass  |   fate    |   4 and 3: the first allocation of
 * one
 */
#define NOTE_FATE 0x07
#define NOTE_STARTS_PASS 0x08
#define NOTE_STARTS_BACKWARD 0x10
#define NOTE_OUTPUT 0x20
#define NOTE_RESULT 0x40 /* a call's last, which may be the output or go into another call */
#define NOTE_INSIDE 0x80 /* made by the script between two calls of one forward pass */

/* Where the program is at an allocation. */
enum place {
    PLACE_OUTSIDE,
    PLACE_PASS, /* in a module's forward */
    PLACE_BACKWARD,
    PLACE_RECOMPUTE, /* forward work inside backward */
};

/* With create_graph=True, backward builds a graph for a later backward pass to use. */
static inline bool builds_graph(uint64_t evidence, unsigned flags)
{
    return flags & EVENT_IN_BACKWARD && flags & EVENT_GRAD_ON &&
           !(evidence & (SEEN_RECOMPUTE | SEEN_MODULE_CALL | SEEN_CUSTOM_FUNCTION));
}

static inline enum place place_of(uint64_t evidence, unsigned flags)
{
    if (flags & EVENT_IN_BACKWARD && flags & EVENT_GRAD_ON)
        return PLACE_RECOMPUTE;
    if (flags & EVENT_IN_BACKWARD || evidence & SEEN_BACKWARD)
        return evidence & (SEEN_RECOMPUTE | SEEN_MODULE_CALL) ? PLACE_RECOMPUTE : PLACE_BACKWARD;
    return evidence & SEEN_MODULE_CALL ? PLACE_PASS : PLACE_OUTSIDE;
}

/* Of one call of a module from outside any module. */
enum pass_flag {
    PASS_MAY_TRAIN = 1 << 0, /* grad mode was not known to be off throughout */
    PASS_SAVED = 1 << 1,
    PASS_BEFORE_BACKWARD = 1 << 2, /* the last before one */
    PASS_INTERRUPTED = 1 << 3,
    PASS_TRAINING = 1 << 4,
    PASS_TRAINED_BEFORE = 1 << 5, /* from the same line */
    PASS_HABITUAL = 1 << 6,  /* its line has called the model time and again, and never to train */
    PASS_CONTINUES = 1 << 7, /* the forward pass that an earlier call began */
};

/* A round is a backward pass and what follows it until the next. Round 0 precedes the first. The
 * first five flags are signs that the weights were updated, the most telling first. */
enum round_flag {
    ROUND_GRADIENTS_FREED = 1 << 0,
    ROUND_ZERO_GRAD = 1 << 1,
    ROUND_OPTIMIZER_ALLOCATED = 1 << 2,
    ROUND_OPTIMIZER_ENTERED = 1 << 3,
    ROUND_GRADIENT_SHAPED = 1 << 4,
    ROUND_INTERRUPTED = 1 << 5, /* the backward pass never finished */
    ROUND_BUILDS_GRAPH = 1 << 6,
    ROUND_ENDS_STEP = 1 << 7,
    ROUND_RETURNS_GRADIENTS = 1 << 8,
    ROUND_INNER = 1 << 9, /* its gradients go into the step's loss, and not into an update */
};

/* Shapes with the same count of elements and the same largest dimension share a form, so that a
 * weight, its transpose and its copies in other dtypes meet. */
struct form {
    uint32_t parameters; /* among the founders */
    bool has_parameter;  /* at any time */
    uint32_t gradients;  /* the most that backward passes had left at one time */
    uint32_t live_gradients;
    uint64_t gradient_bytes; /* requested for one of them */
    uint32_t compiled_copies, copies_now,
        copies_pass; /* in one compiled pass: the most, the latest */
    bool gathered;   /* by sharded training, for a forward pass */
    uint8_t gradient_width;
    uint8_t parameter_width; /* bytes in the narrowest parameter's element */
};

struct shape_facts {
    uint32_t form;
    uint32_t flat_form; /* of as many elements in one dimension */
    bool in_pass;       /* a forward pass allocated it */
    bool indexed;       /* indexing made it outside a pass */
    bool batch_like;
};

struct stack_facts {
    uint32_t live, most_live;
    struct attendance made;
    uint32_t replaces;     /* the founder whose place its blocks take, plus one */
    bool replaces_weights; /* its blocks take the place of a module's own */
    bool saves;            /* backward freed a block that was made at or below it */
    uint32_t passes;       /* as an entry: how many began there */
    bool trains;           /* as an entry: grad mode was on below it */
};

/* A block that was there, from outside any pass, when the first backward pass began; or one that
 * torch.load read ahead of a later one. */
struct founder {
    uint64_t allocation, address;
    uint32_t stack, shape;
    bool restored;
    enum verdict verdict;
    bool decided;
};

struct survey {
    const struct catalog *catalog;
    const struct origins *origins;
    uint8_t **notes; /* in pages, so that growing never needs twice the room */
    size_t note_pages;
    uint64_t allocations;
    ARRAY(uint8_t) passes;  /* enum pass_flag */
    ARRAY(uint16_t) rounds; /* enum round_flag */
    ARRAY(struct founder) founders;
    struct form *forms;
    uint32_t form_count;
    struct shape_facts *shapes;
    struct stack_facts *stacks;
    uint64_t evidence;       /* of all allocations and marks */
    uint32_t gradient_count; /* the most that were live at one time */
    uint64_t last_state; /* the last allocation that a known optimizer kept in a gradient's shape */
    bool load_dropped;   /* some of what torch.load read was gone by the next backward pass */
    bool leaves_gradients; /* the last whole backward pass ended with gradients of its own */
    bool accumulates;      /* some backward pass was not autograd.grad() */
    bool trains_modules;   /* a weight that a module made was seen to be a leaf */
    bool is_orderly;       /* the run was not killed, and its last pass did not fail */
    uint32_t steps;
    uint8_t roles, backward_kinds; /* all that were seen */
    bool never_trains;
    struct calls calls;
    struct intern_table running_weights;
    ARRAY(uint8_t) replays;       /* a note for each of a CUDA graph */
    ARRAY(uint32_t) cast_sources; /* a slot for each allocation with BLOCK_CAST, in order */
    struct surveyor *surveyor;
};

#define NOTES_PER_PAGE (1 << 18)

static inline uint8_t *survey_note(const struct survey *survey, uint64_t allocation)
{
    return &survey->notes[allocation / NOTES_PER_PAGE][allocation % NOTES_PER_PAGE];
}

/* enum block_role. They lie behind the notes, where a recording without any never touches them. */
static inline uint8_t *survey_roles(const struct survey *survey, uint64_t allocation)
{
    return survey_note(survey, allocation) + NOTES_PER_PAGE;
}

static inline struct form *survey_form(const struct survey *survey, uint32_t shape)
{
    return &survey->forms[survey->shapes[shape].form];
}

static inline void form_add_parameter(struct form *form, unsigned width)
{
    if (!form->has_parameter || width < form->parameter_width)
        form->parameter_width = (uint8_t)width;
    form->has_parameter = true;
}

/* What an inventory saw an optimizer or a .grad hold, or else VERDICT_NO_EVIDENCE. */
static inline enum verdict held_verdict(unsigned roles, uint64_t evidence)
{
    if (roles & BLOCK_STATE && !(roles & BLOCK_WEIGHT))
        return evidence & SEEN_TORCH_LOAD ? VERDICT_RESUMED_STATE : VERDICT_OPTIMIZER_KEEPS;
    if (roles & BLOCK_GRADIENT && !(evidence & SEEN_COMMUNICATION))
        return VERDICT_LEFT_BY_BACKWARD;
    return VERDICT_NO_EVIDENCE;
}

/* By an operator that brings in a batch, though it may also serve a forward pass. */
static inline bool is_made_from_data(uint64_t evidence)
{
    return evidence & (SEEN_OP_CREATION | SEEN_OP_GATHER) && !(evidence & SEEN_AUTOCAST);
}

/* Floating point, or of an unknown type. */
static inline bool may_be_floating(const struct shape *shape)
{
    return shape->dtype == DTYPE_UNKNOWN || dtype_is_floating(shape->dtype);
}

void survey_init(struct survey *survey, const struct origins *origins);
void survey_read(struct survey *survey, const struct event *events, size_t count);

/* How far a reading has come. */
struct position {
    size_t round, passes;
    bool pass_in_round; /* a forward pass has begun since the last backward pass */
};

struct position survey_position(const struct survey *survey);
/* `orderly` is false where the events stop because the process was killed or still runs. */
void survey_finish(struct survey *survey, bool orderly);
void survey_deinit(struct survey *survey);
