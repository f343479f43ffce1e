/* Requests that failed, and the post-mortem of the one that ended the run. */
#pragma once

#include "report/analysis/cache/account.h"
#include "report/analysis/cache/transcriber.h"
#include "report/analysis/step/need.h"

/* Why there was no room. */
enum cause {
    CAUSE_UNKNOWN,
    CAUSE_TENSORS,       /* the job needs more than the device has */
    CAUSE_FRACTION,      /* its tensors exceed only the share that the process allows itself */
    CAUSE_OUTSIDE,       /* they would fit but for other libraries or processes */
    CAUSE_FULL,          /* they would fit, but only just */
    CAUSE_FRAGMENTATION, /* these four: they would fit but for that part of the cache */
    CAUSE_STREAMS,
    CAUSE_PENDING,
    CAUSE_GRAPH_POOLS,
    CAUSE_CACHE, /* another library was refused while PyTorch's cache held enough */
    CAUSE_COUNT,
};

/* The key in JSON, and the words that follow "out of memory". */
const char *cause_name(enum cause cause);
const char *cause_phrase(enum cause cause);

struct failure {
    bool in_library;   /* CUDA refused another library's own call, which flushes no cache */
    bool is_waking;    /* that call was to bring back what is asleep */
    bool fatal;        /* else the program caught it */
    bool went_on;      /* it allocated again afterwards */
    bool is_near_peak; /* what was live is nearly all that ever was */
    uint64_t bytes;
    uint32_t stack, shape;
    struct location location;
    const char *library; /* the file name of the one that called CUDA, or "" */

    /* device = live + cached + outside + free. `device` is 0 where unknown; from a snapshot it
     * leaves out what lies outside, which is unknown. */
    uint64_t device, live, cached, outside, free;
    uint64_t contexts; /* of `outside` */
    uint64_t others;   /* of `outside`: other processes' */
    uint64_t asleep;   /* in the account, and left out of that sum */
    uint64_t allowed;  /* by a memory fraction; 0 without one */
    struct account account;

    enum cause cause;
    uint64_t shortfall;      /* of what was live and the request alone; 0 where they fit */
    const struct need *need; /* NULL where unknown */
    uint64_t rest_of_step;   /* what that is beyond what was live and the request */
    uint64_t room;    /* for tensors: the device less what lies outside, or what is allowed */
    uint64_t lacking; /* of that room, for the whole step; 0 where its tensors fit */
};

/* A pool that took most of the GPU at once never grows. */
bool has_fixed_pool(const struct device_report *device, uint64_t reserved);
/* The rest of the model never ran, so nothing shows that the tensors would have fitted. */
bool failure_lacks_layers(const struct failure *failure);
/* What the event and the ledger tell. The account comes later. */
struct failure failure_of(const struct event *event, const struct transcriber *now);
/* Sets the location, the cause and what is short, once the account and the need are there. */
void failure_judge(struct failure *failure, const struct device_report *device);

/* What the program did after its last failure. */
struct aftermath {
    const char *ended_cell; /* of a notebook, if the one that failed allocated no more; or NULL */
    uint64_t allocations;
    bool worked; /* it began another step, ran backward, or got as much as it had asked for */
};

bool failure_ended_run(const struct run_info *run, struct aftermath aftermath);

/* What to do about it, apart from settings. The caller frees it. */
char *failure_advice(const struct failure *failure, const struct device_report *device);
