#include "report/analysis/findings/piles.h"

/* What rightly grows in the first steps, or with each new stream. */
#define NEVER_A_LEAK (SEEN_OPTIMIZER | SEEN_WORKSPACE)

struct height {
    uint64_t bytes;
    uint32_t blocks;
};

/* Visits at which a stack held more blocks than ever, with no great fall between them. */
struct climb {
    struct pace pace;
    struct height first, below_top, top;
    uint64_t frees_before, frees_at_top; /* of all stacks */
    struct event opening;                /* the allocation that followed the last rise */
    bool inferring;
};

/* Only for the few stacks that still hold something when they come round. */
struct history {
    struct climb climb;
    uint32_t visits;
    uint32_t ceiling;   /* the most blocks of a climb that fell */
    uint64_t collected; /* blocks that the cycle collector freed */
    struct growth best; /* of the climbs that fell */
};

struct pile {
    uint64_t bytes, most_bytes; /* the most since the last visit */
    uint32_t blocks;
    uint32_t made; /* since the last visit */
    uint32_t tick;
    uint32_t history; /* plus one */
    bool saves;       /* backward frees some of its blocks */
};

struct piles {
    struct pile *by_stack;
    ARRAY(struct history) histories;
    uint64_t frees;
};

struct piles *piles_create(const struct context *context)
{
    struct piles *piles = xcalloc(1, sizeof *piles);
    piles->by_stack = xcalloc(context->device->catalog->stacks.count, sizeof *piles->by_stack);
    return piles;
}

/* The first level may include blocks that belong there, such as a model's gradients. */
static uint64_t bytes_before_climb(const struct climb *climb)
{
    uint32_t rise = climb->top.blocks - climb->below_top.blocks;
    if (climb->first.blocks <= rise)
        return 0;
    return climb->first.bytes / climb->first.blocks * (climb->first.blocks - rise);
}

static struct growth describe(const struct pile *pile, const struct history *history)
{
    const struct climb *climb = &history->climb;
    struct growth growth = pace_growth(&climb->pace);
    uint64_t bytes = climb->top.bytes;
    /* No later visit has counted what the last one added. */
    if (history->visits + 1 - climb->pace.last.number >= climb->pace.fewest_visits) {
        bool kept_all = pile->made == climb->top.blocks - climb->below_top.blocks;
        uint64_t rise = less_or_zero(bytes, climb->below_top.bytes);
        bool even = rise * climb->pace.visits == climb->pace.bytes * climb->pace.fewest_visits;
        bytes = kept_all || bytes + rise > pile->most_bytes ? pile->most_bytes : bytes + rise;
        growth.estimated = !kept_all && !even;
    }
    uint64_t before = bytes_before_climb(climb);
    growth.bytes = less_or_zero(bytes, before);
    growth.tensors = climb->top.blocks - climb->below_top.blocks;
    growth.stack = climb->opening.stack;
    growth.shape = climb->opening.shape;
    growth.bucket = climb->opening.bucket;
    growth.grad_on = climb->opening.flags & EVENT_GRAD_ON;
    growth.inferring = climb->inferring;
    return growth;
}

static bool is_climbing(const struct history *history)
{
    const struct pace *pace = &history->climb.pace;
    return pace->rises >= 2 && !pace_has_stalled(pace, history->visits);
}

static void end_climb(const struct pile *pile, struct history *history)
{
    if (is_climbing(history)) {
        struct growth growth = describe(pile, history);
        if (growth.bytes > history->best.bytes)
            history->best = growth;
    }
    history->ceiling = MAX(history->ceiling, history->climb.top.blocks);
    history->climb = (struct climb){0};
}

/* A quarter of the growth is gone, which is more than a variable or two let go of. */
static bool has_fallen(const struct climb *climb, uint32_t blocks)
{
    return 4 * (uint64_t)blocks < climb->first.blocks + 3 * (uint64_t)climb->top.blocks;
}

static __attribute__((noinline)) void visit(struct piles *piles, const struct context *context,
                                            const struct event *event, uint64_t index)
{
    struct pile *pile = &piles->by_stack[event->stack];
    if (!pile->history) {
        ARRAY_PUSH(&piles->histories);
        pile->history = (uint32_t)piles->histories.count;
    }
    struct history *history = &piles->histories.items[pile->history - 1];
    struct climb *climb = &history->climb;
    if (has_fallen(climb, pile->blocks))
        end_climb(pile, history);
    history->visits++;
    if (pile->blocks <= climb->top.blocks)
        return;
    climb->below_top = climb->top;
    climb->top = (struct height){pile->bytes, pile->blocks};
    if (!climb->pace.rises) {
        climb->first = climb->top;
        climb->frees_before = piles->frees;
    }
    climb->frees_at_top = piles->frees;
    climb->opening = *event;
    climb->inferring = context->inferring;
    pace_add_rise(&climb->pace, (struct visit){index, history->visits, event->step, context->gaps},
                  less_or_zero(pile->bytes, climb->below_top.bytes));
}

void piles_consume(struct piles *piles, const struct context *context, const struct event *events,
                   size_t count)
{
    /* Without passes to go by, each allocation is a visit. */
    uint32_t tick = context->tick;
    uint32_t tick_after_visit = context->loopless ? 0 : tick;
    for (size_t i = 0; i < count; i++) {
        const struct event *event = &events[i];
        struct pile *pile = &piles->by_stack[event->stack];
        if (event->kind == EVENT_ALLOC) {
            if (pile->tick != tick && !(event->flags & EVENT_RESTORED)) {
                if ((pile->blocks || pile->history) && context->in_window)
                    visit(piles, context, event, context->first_index + i);
                pile->tick = tick_after_visit;
                pile->most_bytes = pile->made = 0;
            }
            pile->blocks++;
            pile->bytes += event->bytes;
            pile->made++;
            pile->most_bytes = MAX(pile->bytes, pile->most_bytes);
            pile->saves |= event->verdict == VERDICT_SAVED;
        } else if (event->kind == EVENT_FREE) {
            pile->blocks--;
            pile->bytes -= event->bytes;
            piles->frees++;
            if (event->flags & EVENT_COLLECTOR && pile->history)
                piles->histories.items[pile->history - 1].collected++;
        }
    }
}

bool piles_saw_graph_freed(const struct piles *piles, const struct context *context)
{
    for (size_t stack = 0; stack < context->device->catalog->stacks.count; stack++)
        if (piles->by_stack[stack].saves)
            return true;
    return false;
}

/* With no passes, a loop that leaks must be told from one that builds a model or loads data: it
 * computes what it keeps, or frees other things as it goes. */
static bool is_work(const struct context *context, const struct climb *climb)
{
    uint64_t evidence = context_evidence(context, climb->opening.stack);
    if (evidence & (SEEN_MODULE_CALL | SEEN_MODEL_MAKING | SEEN_TORCH_LOAD | SEEN_DEEPCOPY))
        return false;
    const struct origin *origin = origin_of(context->device->origins, climb->opening.stack);
    bool computed = *origin->operator_name && !(evidence & SEEN_OP_CREATION);
    return computed || climb->frees_at_top - climb->frees_before >= climb->pace.rises - 1;
}

static struct growth largest_growth(const struct piles *piles, const struct context *context,
                                    const struct pile *pile)
{
    struct history *history = &piles->histories.items[pile->history - 1];
    const struct climb *climb = &history->climb;
    uint32_t most_blocks =
        climb->top.blocks > history->ceiling ? climb->top.blocks : history->ceiling;
    /* Garbage that the collector gets to is a finding of its own. */
    if (4 * history->collected >= most_blocks)
        return (struct growth){0};
    if (is_climbing(history) && pace_lasts_to_the_end(&climb->pace, context) &&
        (!context->loopless || is_work(context, climb))) {
        struct growth growth = describe(pile, history);
        /* A pile that was cleared before at this height would likely be cleared again. */
        bool unprecedented = climb->top.blocks - climb->first.blocks >= history->ceiling;
        bool just_ran = context->loopless || pile->tick + 1 >= context->tick;
        growth.endless = (growth.per_step > 0 || context->loopless) && unprecedented;
        growth.at_failure = context->died && (growth.endless || just_ran);
        if (growth.endless || growth.at_failure)
            return growth;
    }
    end_climb(pile, history);
    return context->loopless ? (struct growth){0} : history->best;
}

void piles_finish(struct piles *piles, const struct context *context, growth_list *growths)
{
    for (uint32_t stack = 0; stack < context->device->catalog->stacks.count; stack++) {
        const struct pile *pile = &piles->by_stack[stack];
        if (!pile->history || context_evidence(context, stack) & NEVER_A_LEAK)
            continue;
        struct growth growth = largest_growth(piles, context, pile);
        /* A recurrent cell that is called in a loop, and that backward would have freed. */
        bool unrolled = pile->saves && growth.per_step == 0;
        if (growth.bytes && !unrolled)
            *ARRAY_PUSH(growths) = growth;
    }
    ARRAY_FREE(&piles->histories);
    free(piles->by_stack);
    free(piles);
}
