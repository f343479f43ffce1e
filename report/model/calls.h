/* Which module instances run, and which calls from outside any module make up one forward pass: a
 * script may call its layers one after another, with no module above them. */
#pragma once

#include "report/model/origin.h"
#include "report/read/source.h"

/* In how many rounds something allocated, and the first and the last of them, counted from 1. */
struct attendance {
    uint32_t rounds, first, last;
};

static inline void count_round(struct attendance *attendance, uint32_t round)
{
    attendance->rounds += attendance->last != round;
    attendance->first = attendance->first ?: round;
    attendance->last = round;
}

/* What is called: a module by its number, or else compiled code or a CUDA graph. 0 is unknown. */
typedef uint64_t callee;
#define CALLEE_COMPILED(entry) (UINT64_C(1) << 32 | (entry))
#define CALLEE_GRAPH(number) (UINT64_C(2) << 32 | (number))

/* All zeros is the start. */
struct calls {
    struct intern_table ids;
    ARRAY(struct callee_facts {
        struct attendance worked;
        uint32_t pass; /* the latest in which it opened a call that used weights */
    })
    facts;
    uint32_t passes;
    bool is_open, may_train; /* of the latest pass */
    bool used_weights;
    callee opener, worker; /* of the latest call */
};

/* Returns whether the call continues the latest pass. That ends when a layer comes round again. */
bool calls_begin(struct calls *calls, callee opener, bool may_train);
/* An allocation in the latest call. One that uses no weights, such as dropout, may come any number
 * of times in a pass. */
void calls_see_work(struct calls *calls, callee worker, uint32_t round, bool uses_weights);
/* The latest pass has called it, so its next call begins another. */
void calls_count_in(struct calls *calls, callee part);
/* The rounds in which a module allocated. */
struct attendance calls_attendance(const struct calls *calls, uint32_t module);
void calls_deinit(struct calls *calls);
