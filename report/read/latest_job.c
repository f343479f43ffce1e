/* A header's job number stands for one command on one host: a launch. A job on several hosts, or
 * under srun, is several launches. So the job starts as the newest launch, and takes in each older
 * one that ran with it. */
#include "report/read/latest_job.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "report/base/size.h"
#include "report/read/trace/trace.h"

#define SECOND UINT64_C(1000000000)
/* How long a rank may lie idle before the last one reaches its GPU: PyTorch's longest timeout. */
#define LONGEST_WAIT (1800 * SECOND)
/* A file's time may be coarse, and lags behind writes through a mapping. */
#define FILE_TIME_LAG (60 * SECOND)

struct file {
    const char *path;
    size_t position;
    struct trace_header header;
    uint64_t modified_ns;
    bool is_running;
};

struct launch {
    ARRAY(struct file) files;
    uint64_t first_start, last_start;
    int world_size; /* of the last process that has one; else 0 */
    bool has_ranks;
};

struct job {
    uint64_t start;
    int world_size;
    struct intern_table ranks;
    /* What the first of its ranks with a predecessor moved out of the way. */
    struct file replaced;
    char *replaced_path;
};

static bool read_file(struct file *file, const char *path)
{
    struct stat status;
    struct error error;
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0)
        return false;
    bool is_trace =
        trace_read_header(descriptor, &file->header, &error) && !fstat(descriptor, &status);
    if (is_trace) {
        file->path = path;
        file->modified_ns = (uint64_t)status.st_mtime * SECOND;
        file->is_running = file->header.state != TRACE_EXITED && trace_is_locked(descriptor);
    }
    close(descriptor);
    return is_trace;
}

static uint64_t last_event_ns(const char *path)
{
    struct error error;
    struct source *source = source_open_recent(path, 0, &error);
    if (!source)
        return 0;
    uint64_t last = 0;
    for (size_t device = 0; device < source->devices.count; device++) {
        void *reading = source->format->start(source, device);
        struct event events[256];
        for (size_t count; (count = source->format->next(reading, events, COUNT_OF(events)));)
            if (events[count - 1].time_ns > last)
                last = events[count - 1].time_ns;
        source->format->stop(reading);
    }
    source_close(source);
    return last;
}

/* Copying a file may move its time forward, so that time can only spare us the reading. */
static bool worked_until(const struct file *file, uint64_t time)
{
    uint64_t start = file->header.start_unix_ns;
    if (file->is_running || start >= time || trace_exit_unix_ns(&file->header) >= time)
        return true;
    return file->modified_ns + FILE_TIME_LAG >= time && last_event_ns(file->path) >= time - start;
}

static bool has_rank(const struct job *job, int32_t rank)
{
    uint32_t id = 0;
    return intern_find(&job->ranks, &rank, sizeof rank, &id);
}

static bool ranks_fit(const struct job *job, const struct launch *launch)
{
    if (job->world_size && launch->world_size && job->world_size != launch->world_size)
        return false;
    ARRAY_FOREACH (file, &launch->files)
        if (has_rank(job, file->header.rank))
            return false;
    return true;
}

static bool ran_with_replaced(const struct job *job, const struct launch *launch)
{
    return job->replaced.path && (launch->files.items[0].header.job == job->replaced.header.job ||
                                  worked_until(&job->replaced, launch->first_start));
}

static bool belongs(const struct job *job, const struct launch *launch)
{
    uint64_t time = job->start;
    if (launch->has_ranks && job->ranks.count) {
        if (!ranks_fit(job, launch) || ran_with_replaced(job, launch))
            return false;
        time = less_or_zero(time, LONGEST_WAIT);
    }
    ARRAY_FOREACH (file, &launch->files)
        if (worked_until(file, time))
            return true;
    return false;
}

static void take_in(struct job *job, const struct launch *launch)
{
    job->start = MIN(job->start, launch->first_start);
    job->world_size = job->world_size ?: launch->world_size;
    ARRAY_FOREACH (file, &launch->files) {
        if (file->header.rank < 0)
            continue;
        intern(&job->ranks, &file->header.rank, sizeof file->header.rank);
        if (!job->replaced.path) {
            free(job->replaced_path);
            job->replaced_path = xasprintf("%s.old", file->path);
            /* A copy under that name is no predecessor. */
            if (read_file(&job->replaced, job->replaced_path) &&
                job->replaced.header.start_unix_ns >= file->header.start_unix_ns)
                job->replaced.path = NULL;
        }
    }
}

static void add_file(struct launch *launch, const struct file *file)
{
    const struct trace_header *header = &file->header;
    if (!launch->files.count || header->start_unix_ns < launch->first_start)
        launch->first_start = header->start_unix_ns;
    bool is_last = header->start_unix_ns >= launch->last_start;
    if (is_last)
        launch->last_start = header->start_unix_ns;
    if (header->world_size > 0 && (is_last || !launch->world_size))
        launch->world_size = header->world_size;
    launch->has_ranks |= header->rank >= 0;
    *ARRAY_PUSH(&launch->files) = *file;
}

COMPARATOR(newest_first, struct launch,
           COMPARE(b->last_start, a->last_start)
               ?: COMPARE(a->files.items[0].position, b->files.items[0].position))

bool *find_latest_job(char *const *paths, size_t count)
{
    bool *is_latest = xcalloc(count, sizeof *is_latest);
    ARRAY(struct launch) launches = {0};
    struct intern_table numbers = {0};
    for (size_t i = 0; i < count; i++) {
        struct file file = {.position = i};
        is_latest[i] = true;
        if (!read_file(&file, paths[i]))
            continue;
        uint32_t id = intern(&numbers, &file.header.job, sizeof file.header.job).id;
        add_file(ARRAY_AT(&launches, id), &file);
    }
    ARRAY_SORT(&launches, newest_first);

    struct job job = {.start = UINT64_MAX};
    ARRAY_FOREACH (launch, &launches) {
        if (launch == launches.items || belongs(&job, launch))
            take_in(&job, launch);
        else
            ARRAY_FOREACH (file, &launch->files)
                is_latest[file->position] = false;
        ARRAY_FREE(&launch->files);
    }
    free(job.replaced_path);
    intern_deinit(&job.ranks);
    intern_deinit(&numbers);
    ARRAY_FREE(&launches);
    return is_latest;
}
