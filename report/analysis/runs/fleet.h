/* All the processes and GPUs of a job. It keeps a few hundred bytes for each, and one whole report:
 * that of the process which deserves the closest look. */
#pragma once

#include "report/analysis/report.h"

enum ending {
    ENDED_WELL,
    ENDED_NOT_YET,
    ENDED_UNSEEN, /* the tracer gave up */
    ENDED_CUT,    /* killed, running out of our sight, or its file is damaged */
    ENDED_ERROR,  /* with a status other than 0 */
    ENDED_OUT_OF_MEMORY,
};

/* A process's last failure. All zeros where it had none. */
struct member_failure {
    uint64_t unix_ns;
    uint64_t lacked; /* more free bytes would have let it pass; 0 where unknown */
    uint64_t others; /* what other processes held then */
    bool was_waking;
};

/* One process on one GPU. Texts belong to the fleet. */
struct member {
    const char *path, *command, *host, *uuid;
    uint32_t process; /* numbered in the order of fleet_add() */
    int rank, pid, device, exit_status;
    enum ending ending; /* only on the GPU that ran out is it ENDED_OUT_OF_MEMORY */
    bool visitor;       /* the process works on another GPU, and this one is another's too */
    uint32_t steps, last_step;
    uint64_t total, allocated, reserved;
    uint64_t at_peak[BUCKET_COUNT];
    uint64_t start_unix_ns, end_unix_ns; /* of its work; 0 where unknown */
    uint64_t gone_unix_ns;               /* when it exited, or UINT64_MAX where that is not known */
    struct member_failure failure;
};

/* One that ended a run, then the earlier. */
static inline bool is_graver_failure(const struct member *member, const struct member *than)
{
    return (COMPARE(member->ending == ENDED_OUT_OF_MEMORY, than->ending == ENDED_OUT_OF_MEMORY)
                ?: COMPARE(than->failure.unix_ns, member->failure.unix_ns)) > 0;
}

/* A finding of one kind at one line, with the texts of its largest case. */
struct common_finding {
    const char *kind, *summary, *advice, *paste, *file;
    uint32_t line;
    bool estimated;
    uint64_t bytes;
    size_t member; /* with the largest case */
    size_t count;  /* of members that have it */
};

/* Processes that used one GPU at the same time. */
struct shared_gpu {
    ARRAY(const struct member *) members;
    uint64_t reserved; /* the sum of their peaks, which need not have come together */
};

/* Of peak allocated memory, without visitors. `most` is NULL with fewer than two to compare. */
struct imbalance {
    const struct member *most, *least;
    uint64_t median;
    bool is_slight;     /* the fullest passes the emptiest by a twentieth at most */
    bool is_on_one_gpu; /* those two share it, and so need not be alike */
    enum bucket bucket; /* accounts for most of the difference */
    uint64_t bucket_bytes;
};

struct rank_range {
    int first, last;
};

typedef ARRAY(struct rank_range) rank_ranges;

/* All zeros is an empty fleet. */
struct fleet {
    ARRAY(struct member) members;
    ARRAY(struct common_finding) findings; /* the most bytes first, once finished */
    ARRAY(const char *) unreadable;        /* a message for each such file */
    ARRAY(const char *) gave_up;           /* the traces whose tracer did */
    ARRAY(const char *) leftovers;         /* earlier jobs' traces, which were not read */
    size_t processes;
    size_t running; /* of those */
    int world_size; /* the largest that a process gave; 0 where none did */
    bool incomplete, cut, simulated;
    doubt_list doubts;
    struct report *worst_report; /* NULL before the first process */

    /* fleet_finish() fills in the rest. */
    ARRAY(const struct member *) by_rank;
    const struct member *worst;         /* NULL where no process used a GPU */
    const struct member *first_failure; /* NULL where none failed, or none stands out */
    bool first_failure_is_likely;       /* and not certain */
    struct imbalance imbalance;
    ARRAY(struct shared_gpu) shared_gpus;
    struct sharing *sharing; /* of one of them, or NULL */
    rank_ranges missing_ranks, repeated_ranks;

    ARRAY(int) ranks;
    size_t worst_member;
    struct intern_table texts, finding_ids;
};

/* Takes over the report, and may destroy it at once. */
void fleet_add(struct fleet *fleet, struct report *report);
void fleet_add_unreadable(struct fleet *fleet, const char *message);
void fleet_add_leftover(struct fleet *fleet, const char *path);
void fleet_finish(struct fleet *fleet);
void fleet_deinit(struct fleet *fleet);

/* The report of `worst`, or NULL. */
const struct device_report *fleet_worst_device(const struct fleet *fleet);

static inline bool fleet_is_many(const struct fleet *fleet)
{
    return fleet->processes + fleet->unreadable.count > 1 || fleet->members.count > 1;
}

/* "ok", "running", "unknown", "cut_short", "error" or "out_of_memory". */
const char *ending_name(enum ending ending);
