/* Gathers the members, one process at a time. fleet_summary.c compares them. */
#include "report/analysis/runs/fleet.h"

#include <string.h>

#include "report/analysis/cache/cache.h"
#include "report/analysis/runs/sharing.h"

const char *ending_name(enum ending ending)
{
    static const char *const names[] = {
        [ENDED_WELL] = "ok",        [ENDED_NOT_YET] = "running",
        [ENDED_UNSEEN] = "unknown", [ENDED_CUT] = "cut_short",
        [ENDED_ERROR] = "error",    [ENDED_OUT_OF_MEMORY] = "out_of_memory",
    };
    return names[ending];
}

static const char *keep(struct fleet *fleet, const char *text)
{
    return text ? intern(&fleet->texts, text, strlen(text)).key : NULL;
}

static enum ending ending_of(const struct device_report *device)
{
    const struct run_info *run = &device->source->run;
    if (device->cache && device->cache->fatal)
        return ENDED_OUT_OF_MEMORY;
    if (run->has_exit_status && run->exit_status)
        return ENDED_ERROR;
    if (run->gave_up)
        return ENDED_UNSEEN;
    if (run->running && !run->cut)
        return ENDED_NOT_YET;
    return run->complete && !run->cut ? ENDED_WELL : ENDED_CUT;
}

static struct member_failure last_failure_of(const struct device_report *device)
{
    const struct cache_report *cache = device->cache;
    uint64_t start = device->source->run.start_unix_ns;
    if (!cache || !cache->failures.count || !start)
        return (struct member_failure){0};
    const struct failure *failure = &cache->failures.items[cache->failures.count - 1];
    return (struct member_failure){
        .unix_ns = start + failure->account.mark.time_ns,
        .lacked =
            failure->device
                ? less_or_zero(failure->is_waking ? failure->asleep : failure->bytes, failure->free)
                : 0,
        .others = failure->others,
        .was_waking = failure->is_waking,
    };
}

static struct member member_of(struct fleet *fleet, const struct device_report *device)
{
    const struct run_info *run = &device->source->run;
    const struct totals *totals = &device->model.totals;
    struct member member = {
        .path = keep(fleet, run->path),
        .command = keep(fleet, run->command),
        .host = keep(fleet, run->host),
        .uuid = keep(fleet, device->info->uuid),
        .process = (uint32_t)fleet->processes,
        .rank = run->rank,
        .pid = run->pid,
        .device = device->info->index,
        .exit_status = run->has_exit_status ? run->exit_status : 0,
        .ending = ending_of(device),
        .steps = device->model.steps,
        .last_step = device->model.steps,
        .total = device->info->total_bytes,
        .allocated = totals->allocated.bytes,
        .reserved = totals->reserved.bytes,
        .start_unix_ns = run->start_unix_ns ? run->start_unix_ns + totals->start_ns : 0,
        .end_unix_ns = run->start_unix_ns ? run->start_unix_ns + totals->end_ns : 0,
        .gone_unix_ns = run->exit_unix_ns ?: UINT64_MAX,
        .failure = last_failure_of(device),
    };
    if (member.ending == ENDED_OUT_OF_MEMORY) {
        const struct level_mark *failure = &device->cache->fatal->account.mark;
        member.last_step = failure->step;
        member.end_unix_ns = run->start_unix_ns ? run->start_unix_ns + failure->time_ns : 0;
    }
    memcpy(member.at_peak, device->usage->peak.mark.buckets, sizeof member.at_peak);
    return member;
}

static void add_findings(struct fleet *fleet, const struct device_report *device, size_t member)
{
    struct intern_table counted = {0};
    ARRAY_FOREACH (finding, &device->findings) {
        const struct code_line *at = &finding->location.at;
        const struct {
            const char *kind, *file;
            uint64_t line;
        } key = {keep(fleet, finding->kind), keep(fleet, at->short_file), at->line};
        struct common_finding *common =
            ARRAY_AT(&fleet->findings, intern(&fleet->finding_ids, &key, sizeof key).id);
        if (!common->count || finding->bytes > common->bytes)
            *common = (struct common_finding){
                .kind = key.kind,
                .summary = keep(fleet, finding->summary),
                .advice = keep(fleet, finding->advice),
                .paste = keep(fleet, finding->paste),
                .file = key.file,
                .line = at->line,
                .estimated = finding->estimated,
                .bytes = finding->bytes,
                .member = member,
                .count = common->count,
            };
        common->count += intern(&counted, &key, sizeof key).is_new;
    }
    intern_deinit(&counted);
}

/* The first to run out of memory; failing that, the fullest. */
static bool is_worse(const struct member *member, const struct member *than)
{
    bool ran_out = member->ending == ENDED_OUT_OF_MEMORY;
    if (ran_out != (than->ending == ENDED_OUT_OF_MEMORY))
        return ran_out;
    if (ran_out && member->end_unix_ns != than->end_unix_ns)
        return member->end_unix_ns < than->end_unix_ns;
    return (COMPARE(member->reserved, than->reserved)
                ?: COMPARE(member->allocated, than->allocated)) > 0;
}

void fleet_add(struct fleet *fleet, struct report *report)
{
    const struct run_info *run = &report->source->run;
    bool is_worst = !fleet->worst_report;
    ARRAY_FOREACH (device, &report->devices) {
        size_t position = fleet->members.count;
        struct member member = member_of(fleet, device);
        *ARRAY_PUSH(&fleet->members) = member;
        add_findings(fleet, device, position);
        if (!position || is_worse(&member, &fleet->members.items[fleet->worst_member])) {
            fleet->worst_member = position;
            is_worst = true;
        }
    }
    if (run->rank >= 0)
        *ARRAY_PUSH(&fleet->ranks) = run->rank;
    fleet->world_size = MAX(fleet->world_size, run->world_size);
    fleet->incomplete |= !run->complete || run->cut;
    fleet->cut |= run->cut;
    fleet->running += run->running;
    if (run->gave_up)
        *ARRAY_PUSH(&fleet->gave_up) = keep(fleet, run->path);
    fleet->simulated |= run->simulated_gpu[0] != 0;
    doubts_merge(&fleet->doubts, &run->doubts);
    fleet->processes++;
    report_destroy(is_worst ? fleet->worst_report : report);
    if (is_worst)
        fleet->worst_report = report;
}

void fleet_add_unreadable(struct fleet *fleet, const char *message)
{
    *ARRAY_PUSH(&fleet->unreadable) = keep(fleet, message);
    fleet->incomplete = true;
}

void fleet_add_leftover(struct fleet *fleet, const char *path)
{
    *ARRAY_PUSH(&fleet->leftovers) = keep(fleet, path);
}

const struct device_report *fleet_worst_device(const struct fleet *fleet)
{
    if (fleet->worst)
        ARRAY_FOREACH (device, &fleet->worst_report->devices)
            if (device->info->index == fleet->worst->device)
                return device;
    return NULL;
}

void fleet_deinit(struct fleet *fleet)
{
    sharing_destroy(fleet->sharing);
    report_destroy(fleet->worst_report);
    ARRAY_FOREACH (gpu, &fleet->shared_gpus)
        ARRAY_FREE(&gpu->members);
    ARRAY_FREE(&fleet->shared_gpus);
    ARRAY_FREE(&fleet->members);
    ARRAY_FREE(&fleet->by_rank);
    ARRAY_FREE(&fleet->findings);
    ARRAY_FREE(&fleet->unreadable);
    ARRAY_FREE(&fleet->gave_up);
    doubts_free(&fleet->doubts);
    ARRAY_FREE(&fleet->leftovers);
    ARRAY_FREE(&fleet->ranks);
    ARRAY_FREE(&fleet->missing_ranks);
    ARRAY_FREE(&fleet->repeated_ranks);
    intern_deinit(&fleet->texts);
    intern_deinit(&fleet->finding_ids);
}
