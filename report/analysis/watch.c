#include "report/analysis/watch.h"

static void pulse_destroy(struct pulse *pulse)
{
    if (pulse)
        pulse_deinit(pulse);
    free(pulse);
}

static void release_process(struct source *source, struct origins *origins)
{
    if (origins)
        origins_deinit(origins);
    free(origins);
    source_close(source);
}

void watch_begin(struct watch *watch)
{
    pulse_destroy(watch->fullest);
    release_process(watch->source, watch->origins);
    ARRAY_FREE(&watch->gpus);
    *watch = (struct watch){.seen_running = watch->seen_running};
}

/* Where the writer was seen to run and no longer is, it has gone, whatever its host. */
static bool has_ended(struct watch *watch, const struct source *source)
{
    const struct run_info *run = &source->run;
    if (run->complete || run->gave_up || run->is_snapshot)
        return true;
    const uint64_t process[] = {run->start_unix_ns, (uint64_t)run->pid};
    enum writer writer = writer_of(source);
    uint32_t id = 0;
    if (writer == WRITER_RUNNING)
        intern(&watch->seen_running, process, sizeof process);
    return writer == WRITER_GONE ||
           (writer == WRITER_UNKNOWN &&
            intern_find(&watch->seen_running, process, sizeof process, &id));
}

void watch_add(struct watch *watch, struct source *source, const struct report_request *request)
{
    if (has_ended(watch, source))
        watch->ended++;
    else
        watch->running++;
    struct origins *origins = xcalloc(1, sizeof *origins);
    origins_init(origins, &source->catalog, &request->user_code);
    for (size_t i = 0; i < source->devices.count; i++) {
        const struct device_info *info = &source->devices.items[i];
        if (request->one_device && info->index != request->device)
            continue;
        struct pulse *pulse = xcalloc(1, sizeof *pulse);
        pulse_init(pulse, source, i, origins, request);
        *ARRAY_PUSH(&watch->gpus) = (struct watched_gpu){
            .rank = source->run.rank,
            .pid = source->run.pid,
            .device = info->index,
            .step = pulse->now.step,
            .allocated = pulse->now.allocated,
            .reserved = pulse->now.reserved,
            .total = info->total_bytes,
            .kept_growth = pulse->kept_growth,
        };
        if (watch->fullest && pulse->now.reserved <= watch->fullest->now.reserved) {
            pulse_destroy(pulse);
            continue;
        }
        pulse_destroy(watch->fullest);
        watch->fullest = pulse;
    }
    if (!watch->fullest || watch->fullest->device.source != source) {
        release_process(source, origins);
        return;
    }
    release_process(watch->source, watch->origins);
    watch->source = source;
    watch->origins = origins;
}

void watch_deinit(struct watch *watch)
{
    watch_begin(watch);
    intern_deinit(&watch->seen_running);
}
