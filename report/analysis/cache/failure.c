#include "report/analysis/cache/failure.h"

#include <inttypes.h>
#include <string.h>

#include "report/analysis/core/cures.h"
#include "report/analysis/device/device_memory.h"

/* Handlers that log or save on the way out allocate a little. */
#define MOST_ALLOCATIONS_WHILE_DYING 64
/* What lies outside the allocator, contexts apart, is blamed from a twentieth of the device. */
#define OUTSIDE_SHARE 20
/* Tensors that leave less than a twentieth of the room are the real trouble, whatever the last
 * straw.
 */
#define TIGHT_SHARE 20
#define NEAR_PEAK_SHARE 5

static const struct {
    const char *name, *phrase, *advice;
} causes[CAUSE_COUNT] = {
    [CAUSE_UNKNOWN] = {"unknown", "", "Free what the largest lines hold, or make it smaller."},
    [CAUSE_TENSORS] = {"tensors_do_not_fit", " as the tensors do not fit", NULL},
    [CAUSE_FRACTION] = {"memory_fraction", " under its own memory fraction",
                        "Raise per_process_memory_fraction, or remove it."},
    [CAUSE_OUTSIDE] = {"outside_allocator", " from memory outside the allocator",
                       "See what else holds this GPU: another process, or a library's own memory."},
    [CAUSE_FULL] = {"nearly_full", " as the tensors all but fill the GPU", NULL},
    [CAUSE_FRAGMENTATION] = {"fragmentation", " from fragmentation",
                             "Allocate long-lived tensors before large temporary ones, or call "
                             "torch.cuda.empty_cache() just before making them."},
    [CAUSE_STREAMS] = {"other_streams", " from cache on other streams",
                       "Use fewer streams, and allocate long-lived tensors on the main one."},
    [CAUSE_PENDING] = {"pending_frees", " from frees still pending",
                       "Replace record_stream() with wait_stream() before the tensor is freed."},
    [CAUSE_GRAPH_POOLS] = {"graph_pools", " from graph pools",
                           "Let the graphs share one pool, or delete those no longer replayed."},
    [CAUSE_CACHE] = {"cache_not_released", " while PyTorch's cache held the room",
                     "Call torch.cuda.empty_cache() just before this line, or run it before "
                     "training starts. Only PyTorch's own requests flush its cache."},
};

const char *cause_name(enum cause cause)
{
    return causes[cause].name;
}

const char *cause_phrase(enum cause cause)
{
    return causes[cause].phrase;
}

bool failure_lacks_layers(const struct failure *failure)
{
    return failure->need && failure->need->lacks_layers;
}

struct failure failure_of(const struct event *event, const struct transcriber *now)
{
    struct failure failure = {.in_library = event->kind == EVENT_CUDA_REFUSED,
                              .bytes = event->bytes,
                              .stack = event->stack,
                              .shape = event->kind == EVENT_CUDA_REFUSED ? 0 : event->shape,
                              .outside = device_ledger_outside(&now->ledger),
                              .contexts = now->ledger.parts.context,
                              .others = now->ledger.parts.other_processes,
                              .asleep = now->ledger.asleep};
    failure.is_waking =
        failure.in_library && event->memory == MEMORY_VIRTUAL && failure.bytes <= failure.asleep;
    const struct requests *requests = &now->requests;
    if (requests->device_bytes == UNLIMITED_MEMORY)
        return failure;
    failure.device = requests->device_bytes;
    failure.free =
        less_or_zero(failure.device, device_ledger_resident(&now->ledger) + failure.outside);
    double fraction = requests_settings(requests)->memory_fraction;
    if (fraction < 1 && !failure.in_library)
        failure.allowed = (uint64_t)(fraction * (double)failure.device);
    return failure;
}

static enum cause largest_part_of_cache(const struct failure *failure)
{
    static const struct {
        enum part part;
        enum cause cause;
    } parts[] = {{PART_PINNED, CAUSE_FRAGMENTATION},
                 {PART_OTHER_STREAM, CAUSE_STREAMS},
                 {PART_PENDING, CAUSE_PENDING},
                 {PART_GRAPH_POOLS, CAUSE_GRAPH_POOLS}};
    const uint64_t *bytes = failure->account.parts;
    size_t largest = 0;
    for (size_t i = 1; i < COUNT_OF(parts); i++)
        if (bytes[parts[i].part] > bytes[parts[largest].part])
            largest = i;
    return parts[largest].cause;
}

/* What a healthy job's libraries take, as NCCL does for its buffers, is no more to blame than the
 * context. */
static uint64_t usual_outside(const struct failure *failure, const struct device_report *device)
{
    uint64_t bytes = failure->contexts;
    if (device->memory)
        ARRAY_FOREACH (owner, &device->memory->owners)
            if (owner->taker.library && owner->bytes <= owner->taker.library->usual_bytes)
                bytes += owner->bytes;
    return bytes;
}

static enum cause find_cause(struct failure *failure, const struct device_report *device)
{
    uint64_t asked = failure->account.mark.allocated + failure->bytes;
    uint64_t reached = less_or_zero(asked, failure->asleep);
    failure->rest_of_step = failure->need ? less_or_zero(failure->need->bytes, asked) : 0;
    if (!failure->device)
        return CAUSE_UNKNOWN;
    uint64_t needed = reached + failure->rest_of_step;
    uint64_t room = less_or_zero(failure->device, failure->outside);
    failure->room = failure->allowed ? MIN(failure->allowed, room) : room;
    failure->shortfall = less_or_zero(reached, room) ?: less_or_zero(reached, failure->room);
    failure->lacking = less_or_zero(needed, failure->room);
    uint64_t others = less_or_zero(failure->outside, usual_outside(failure, device));
    if (needed > room)
        return others >= needed - room && others >= failure->device / OUTSIDE_SHARE ? CAUSE_OUTSIDE
                                                                                    : CAUSE_TENSORS;
    if (failure->lacking)
        return CAUSE_FRACTION;
    if (!failure->account.cached)
        return CAUSE_UNKNOWN;
    /* Something that the recording does not show stood in the way. */
    if (!failure->allowed &&
        failure->free >=
            failure->bytes + (failure->in_library ? 0 : settings_default().large_segment))
        return CAUSE_UNKNOWN;
    if (failure->in_library && failure->free + failure->account.parts[PART_EMPTY] >= failure->bytes)
        return CAUSE_CACHE;
    if (needed > failure->room - failure->room / TIGHT_SHARE)
        return CAUSE_FULL;
    enum cause cause = largest_part_of_cache(failure);
    return cause == CAUSE_FRAGMENTATION && failure_lacks_layers(failure) ? CAUSE_UNKNOWN : cause;
}

bool has_fixed_pool(const struct device_report *device, uint64_t reserved)
{
    return device->info->framework->names_work && reserved > device->info->total_bytes / 2;
}

void failure_judge(struct failure *failure, const struct device_report *device)
{
    failure->location = location_of(device->source, device->origins, failure->stack);
    failure->library = failure->in_library ? taker_of(device->catalog, failure->stack).module : "";
    uint64_t allocated = failure->account.mark.allocated;
    uint64_t resident = less_or_zero(allocated + failure->account.cached, failure->asleep);
    failure->live = resident_tensors(allocated, failure->asleep, resident);
    failure->cached = resident - failure->live;
    uint64_t peak = device->model.totals.allocated.bytes;
    failure->is_near_peak = allocated >= peak - peak / NEAR_PEAK_SHARE;
    const struct framework *framework = device->info->framework;
    bool is_fixed_pool =
        !failure->in_library && has_fixed_pool(device, failure->account.mark.reserved);
    if (is_fixed_pool && failure->device)
        failure->allowed = failure->account.mark.reserved;
    failure->cause = find_cause(failure, device);
    if (is_fixed_pool && failure->cause == CAUSE_FRACTION && !framework->larger_pool)
        failure->cause = CAUSE_TENSORS;
}

bool failure_ended_run(const struct run_info *run, struct aftermath aftermath)
{
    /* A kernel catches every error, and lives on. */
    if (aftermath.ended_cell)
        return true;
    if (run->has_exit_status && run->exit_status == 0)
        return false;
    if (run->is_snapshot)
        return !aftermath.allocations;
    return !aftermath.worked && aftermath.allocations <= MOST_ALLOCATIONS_WHILE_DYING;
}

static uint64_t state_bytes(const uint64_t buckets[BUCKET_COUNT])
{
    return buckets[BUCKET_PARAMETER] + buckets[BUCKET_GRADIENT] + buckets[BUCKET_OPTIMIZER];
}

/* By the phase and the largest bucket. NULL where a cure in the library's own words is wanted. */
static const char *how_to_need_less(const struct failure *failure, uint64_t evidence,
                                    enum cure *cure)
{
    const struct level_mark *mark = &failure->account.mark;
    const uint64_t *buckets = failure->need ? failure->need->buckets : mark->buckets;
    uint64_t needed = mark->allocated + failure->bytes + failure->rest_of_step;
    uint64_t state = state_bytes(buckets);
    if (failure->bytes > mark->allocated && mark->phase != PHASE_FORWARD)
        return "Make this request smaller, or work on it in pieces.";
    if (mark->phase == PHASE_LOAD && state > mark->allocated / 2)
        return "Load the model in a narrower dtype, quantized, or split over several GPUs.";
    if (buckets[BUCKET_OTHER] > mark->allocated / 2 || mark->phase == PHASE_LOAD)
        return causes[CAUSE_UNKNOWN].advice;
    if (mark->phase == PHASE_INFERENCE)
        return "Use a smaller batch or shorter sequences, and keep no results on the GPU.";
    if (mark->phase == PHASE_OPTIMIZER || state > needed / 2)
        *cure = CURE_LESS_STATE;
    else if (evidence & SEEN_CHECKPOINT)
        return "Halve the batch and accumulate gradients, or shorten the sequences.";
    return NULL;
}

/* If all but the weights and their state follows the batch. 0 where unknown. */
static uint64_t parts_of_batch(const struct failure *failure)
{
    uint64_t state = failure->need ? state_bytes(failure->need->buckets) : UINT64_MAX;
    return state < failure->room
               ? less_or_zero(failure->need->bytes, state) / (failure->room - state) + 1
               : 0;
}

char *failure_advice(const struct failure *failure, const struct device_report *device)
{
    if (!device->info->framework->has_replay && failure->cause > CAUSE_FULL)
        return xstrdup(causes[CAUSE_UNKNOWN].advice);
    if (failure->cause == CAUSE_FRACTION && device->info->framework->larger_pool)
        return xstrdup(device->info->framework->larger_pool);
    if (failure->cause == CAUSE_OUTSIDE && device->info->is_system_memory)
        return xstrdup(
            "The system shares this memory. See what else holds it: the page cache, another "
            "process, or a library's own memory.");
    if (failure->is_waking)
        return xstrdup(failure->account.parts[PART_EMPTY] >=
                               less_or_zero(failure->asleep, failure->free)
                           ? "Call torch.cuda.empty_cache() before waking: this process's own idle "
                             "cache is in the way."
                           : "What ran while it slept must free its tensors and call "
                             "torch.cuda.empty_cache() before it wakes.");
    enum cure cure = CURE_SMALLER_BATCH;
    uint64_t evidence = device->model.evidence;
    bool may_be_too_large = failure->cause == CAUSE_UNKNOWN && failure_lacks_layers(failure);
    const char *advice = may_be_too_large ? NULL : causes[failure->cause].advice;
    advice = advice ?: how_to_need_less(failure, evidence, &cure);
    if (advice)
        return xstrdup(advice);
    AUTO_FREE char *words = cure_words(cure, evidence, NULL);
    uint64_t parts = cure == CURE_SMALLER_BATCH ? parts_of_batch(failure) : 0;
    return parts > 2 ? xasprintf("%s Half is not enough by itself: about 1/%" PRIu64
                                 " of the batch would fit%s.",
                                 words, parts, failure->need->is_lower_bound ? ", at most" : "")
                     : xstrdup(words);
}
