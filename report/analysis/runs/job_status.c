#include "report/analysis/runs/job_status.h"

static void gpu_status_destroy(struct gpu_status *status)
{
    if (status)
        gpu_status_deinit(status);
    free(status);
}

static void release_process(struct source *source, struct origins *origins)
{
    if (origins)
        origins_deinit(origins);
    free(origins);
    source_close(source);
}

void job_status_begin(struct job_status *job)
{
    gpu_status_destroy(job->fullest);
    release_process(job->source, job->origins);
    ARRAY_FREE(&job->gpus);
    *job = (struct job_status){.seen_running = job->seen_running};
}

/* Where the writer was seen to run and no longer is, it has gone, whatever its host. */
static bool has_ended(struct job_status *job, const struct source *source)
{
    const struct run_info *run = &source->run;
    if (run->complete || run->gave_up || run->is_snapshot)
        return true;
    const uint64_t process[] = {run->start_unix_ns, (uint64_t)run->pid};
    enum writer writer = writer_of(source);
    uint32_t id = 0;
    if (writer == WRITER_RUNNING)
        intern(&job->seen_running, process, sizeof process);
    return writer == WRITER_GONE || (writer == WRITER_UNKNOWN &&
                                     intern_find(&job->seen_running, process, sizeof process, &id));
}

void job_status_add(struct job_status *job, struct source *source,
                    const struct report_request *request)
{
    if (has_ended(job, source))
        job->ended++;
    else
        job->running++;
    source_show_allocator(source, request->allocator);
    struct origins *origins = xcalloc(1, sizeof *origins);
    origins_init(origins, &source->catalog, &request->user_code);
    for (size_t i = 0; i < source->devices.count; i++) {
        const struct device_info *info = &source->devices.items[i];
        if (request->one_device && info->index != request->device)
            continue;
        struct gpu_status *status = xcalloc(1, sizeof *status);
        gpu_status_init(status, source, i, origins, request);
        *ARRAY_PUSH(&job->gpus) = (struct gpu_line){
            .rank = source->run.rank,
            .pid = source->run.pid,
            .device = info->index,
            .step = status->now.step,
            .allocated = status->now.allocated,
            .reserved = status->now.reserved,
            .total = info->total_bytes,
            .kept_growth = status->growth.kept,
        };
        if (job->fullest && status->now.reserved <= job->fullest->now.reserved) {
            gpu_status_destroy(status);
            continue;
        }
        gpu_status_destroy(job->fullest);
        job->fullest = status;
        gpu_status_picture(status);
    }
    if (!job->fullest || job->fullest->device.source != source) {
        release_process(source, origins);
        return;
    }
    release_process(job->source, job->origins);
    job->source = source;
    job->origins = origins;
}

void job_status_deinit(struct job_status *job)
{
    job_status_begin(job);
    intern_deinit(&job->seen_running);
}
