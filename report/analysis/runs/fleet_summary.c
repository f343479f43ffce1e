/* What only shows when a job's members are put side by side. */
#include <string.h>

#include "report/analysis/runs/sharing.h"

/* A rank of -1 turns into the largest number, and so comes last. */
COMPARATOR(by_rank, const struct member *,
           COMPARE((unsigned)(*a)->rank, (unsigned)(*b)->rank) ?: COMPARE(*a, *b))

COMPARATOR(by_gpu, const struct member *, strcmp((*a)->host, (*b)->host) ?: strcmp((*a)->uuid, (*b)->uuid) ?: by_rank(left, right))

COMPARATOR(by_allocated, const struct member *,
           COMPARE((*a)->allocated, (*b)->allocated) ?: by_rank(right, left))

COMPARATOR(by_number, int, COMPARE(*a, *b))

COMPARATOR(by_bytes, struct common_finding, COMPARE(b->bytes, a->bytes) ?: strcmp(a->kind, b->kind) ?: COMPARE(a->line, b->line))

static void add_ranks(rank_ranges *ranges, int first, int last)
{
    if (first > last)
        return;
    if (ranges->count && ranges->items[ranges->count - 1].last >= first - 1)
        ranges->items[ranges->count - 1].last = last;
    else
        *ARRAY_PUSH(ranges) = (struct rank_range){first, last};
}

static void check_ranks(struct fleet *fleet)
{
    ARRAY_SORT(&fleet->ranks, by_number);
    int previous = -1;
    ARRAY_FOREACH (rank, &fleet->ranks) {
        if (*rank == previous)
            add_ranks(&fleet->repeated_ranks, *rank, *rank);
        else if (*rank < fleet->world_size)
            add_ranks(&fleet->missing_ranks, previous + 1, *rank - 1);
        else
            break;
        previous = *rank;
    }
    if (fleet->ranks.count)
        add_ranks(&fleet->missing_ranks, previous + 1, fleet->world_size - 1);
}

/* A process holds its memory until it exits, which may be long after its last allocation. One that
 * was killed has no time of exit, but may show in what another saw when it ran out. This only
 * gathers those that may have met: sharing.c finds when each was there. */
static bool lasted_until_start(const struct member *member, const struct member *other)
{
    if (member->gone_unix_ns != UINT64_MAX)
        return other->start_unix_ns <= member->gone_unix_ns;
    return other->start_unix_ns <= member->end_unix_ns || member->ending == ENDED_NOT_YET ||
           other->failure.others > member->reserved / 2;
}

/* Two ranks of one job ran together whatever their times say; a rank and its restart did not. */
static bool ran_together(const struct member *a, const struct member *b)
{
    if (a->process == b->process)
        return false;
    if (a->rank >= 0 && b->rank >= 0 && a->rank != b->rank)
        return true;
    return a->start_unix_ns && b->start_unix_ns && lasted_until_start(a, b) &&
           lasted_until_start(b, a);
}

/* A process's members lie next to each other. */
static bool works_elsewhere(const struct fleet *fleet, const struct member *member)
{
    const struct member *other = member;
    while (other > fleet->members.items && other[-1].process == member->process)
        other--;
    const struct member *end = fleet->members.items + fleet->members.count;
    for (; other < end && other->process == member->process; other++)
        if (other->allocated > member->allocated)
            return true;
    return false;
}

static void add_shared_gpu(struct fleet *fleet, const struct member **users, size_t count)
{
    struct shared_gpu gpu = {0};
    for (size_t i = 0; i < count; i++) {
        size_t other = 0;
        while (other < count && !ran_together(users[i], users[other]))
            other++;
        if (other == count)
            continue;
        fleet->members.items[users[i] - fleet->members.items].visitor =
            works_elsewhere(fleet, users[i]);
        *ARRAY_PUSH(&gpu.members) = users[i];
        gpu.reserved += users[i]->reserved;
    }
    if (gpu.members.count)
        *ARRAY_PUSH(&fleet->shared_gpus) = gpu;
}

/* Only the UUID tells: under CUDA_VISIBLE_DEVICES every rank may call its own GPU number 0. */
static void find_shared_gpus(struct fleet *fleet)
{
    ARRAY_SORT(&fleet->by_rank, by_gpu);
    const struct member **users = fleet->by_rank.items;
    for (size_t first = 0, end = 0; first < fleet->by_rank.count; first = end) {
        while (end < fleet->by_rank.count && users[end]->uuid == users[first]->uuid &&
               users[end]->host == users[first]->host)
            end++;
        if (users[first]->uuid[0])
            add_shared_gpu(fleet, users + first, end - first);
    }
}

static void find_imbalance(struct fleet *fleet)
{
    ARRAY(const struct member *) workers = {0};
    ARRAY_FOREACH (member, &fleet->members)
        if (member->allocated && !member->visitor)
            *ARRAY_PUSH(&workers) = member;
    ARRAY_SORT(&workers, by_allocated);
    if (workers.count > 1) {
        struct imbalance *imbalance = &fleet->imbalance;
        imbalance->least = workers.items[0];
        imbalance->most = workers.items[workers.count - 1];
        imbalance->is_slight = imbalance->most->allocated - imbalance->least->allocated <=
                               imbalance->least->allocated / 20;
        imbalance->is_on_one_gpu = imbalance->most->uuid[0] &&
                                   imbalance->most->uuid == imbalance->least->uuid &&
                                   imbalance->most->host == imbalance->least->host &&
                                   MIN(imbalance->most->rank, imbalance->least->rank) < 0;
        imbalance->median = workers.items[(workers.count - 1) / 2]->allocated;
        for (int bucket = 0; bucket < BUCKET_COUNT; bucket++) {
            uint64_t most = imbalance->most->at_peak[bucket];
            uint64_t least = imbalance->least->at_peak[bucket];
            if (most > least && most - least > imbalance->bucket_bytes) {
                imbalance->bucket = bucket;
                imbalance->bucket_bytes = most - least;
            }
        }
    }
    ARRAY_FREE(&workers);
}

/* One rank's death brings down the others: the launcher kills them, or their next collective
 * raises. A trace has the time of a failed request but not of a death, so without such a request
 * the suspects are those that ended in the rarer way, and among them the first to stop working. */
static void find_first_failure(struct fleet *fleet)
{
    if (fleet->worst->ending == ENDED_OUT_OF_MEMORY) {
        fleet->first_failure = fleet->worst;
        return;
    }
    size_t counts[ENDED_OUT_OF_MEMORY] = {0};
    const struct member *earliest[ENDED_OUT_OF_MEMORY] = {0};
    ARRAY_FOREACH (member, &fleet->members) {
        if (works_elsewhere(fleet, member))
            continue;
        const struct member **first = &earliest[member->ending];
        if (!counts[member->ending]++ || member->end_unix_ns < (*first)->end_unix_ns)
            *first = member;
    }
    size_t cut = counts[ENDED_CUT];
    size_t errors = counts[ENDED_ERROR];
    /* Killed together, or all still running. */
    if (!errors && !counts[ENDED_WELL])
        return;
    fleet->first_failure = earliest[errors && (!cut || errors <= cut) ? ENDED_ERROR : ENDED_CUT];
    fleet->first_failure_is_likely = cut + errors > 1;
}

void fleet_finish(struct fleet *fleet)
{
    ARRAY_SORT(&fleet->findings, by_bytes);
    check_ranks(fleet);
    if (!fleet->members.count)
        return;
    fleet->worst = &fleet->members.items[fleet->worst_member];
    ARRAY_FOREACH (member, &fleet->members)
        *ARRAY_PUSH(&fleet->by_rank) = member;
    find_shared_gpus(fleet);
    ARRAY_SORT(&fleet->by_rank, by_rank);
    find_imbalance(fleet);
    find_first_failure(fleet);
    fleet->sharing = sharing_create(fleet);
}
