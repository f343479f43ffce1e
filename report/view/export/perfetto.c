/* The Trace Event Format, which Perfetto and chrome://tracing open. Each GPU is a process, with a
 * counter for each bucket and a track each for steps and phases. */
#include <inttypes.h>

#include "report/analysis/theory/theory.h"
#include "report/analysis/usage/stretches.h"
#include "report/analysis/usage/timeline.h"
#include "report/base/utf8.h"
#include "report/view/export/export.h"
#include "report/view/json/json.h"

/* Shared among the GPUs of one process. Viewers slow down at some millions of events. */
#define MOST_ROWS 100000
#define MOST_ROWS_AMONG_MANY 10000

enum track {
    TRACK_STEPS = 1,
    TRACK_PHASES
};

struct process {
    FILE *out;
    size_t pid;
    uint64_t origin_us;
    bool has_times;
    uint32_t step;
    uint64_t step_start_us, step_end_us;
};

/* A snapshot may have no times, and then each event takes a microsecond. */
static uint64_t timestamp(const struct process *process, uint64_t time_ns, uint64_t event)
{
    return process->origin_us + (process->has_times ? time_ns / 1000 : event);
}

/* Leaves the event's object open. The document's first event is printed by begin(). */
static void open_event(const struct process *process, char kind, enum track track, uint64_t at_us)
{
    fprintf(process->out, ",\n{\"ph\":\"%c\",\"pid\":%zu,\"tid\":%zu,\"ts\":%" PRIu64, kind,
            process->pid, process->pid + track, at_us);
}

static void put_name(const struct process *process, const char *kind, enum track track,
                     const char *name)
{
    open_event(process, 'M', track, 0);
    fprintf(process->out, ",\"name\":\"%s\",\"args\":{\"name\":", kind);
    AUTO_FREE char *printable = utf8_printable(name);
    json_t *text = json_string(printable);
    json_dumpf(text, process->out, JSON_ENCODE_ANY | JSON_ENSURE_ASCII);
    json_decref(text);
    fputs("}}", process->out);
}

static void put_counter(const struct process *process, uint64_t at_us, const char *name,
                        uint64_t bytes)
{
    open_event(process, 'C', TRACK_STEPS, at_us);
    fprintf(process->out, ",\"name\":\"%s\",\"args\":{\"bytes\":%" PRIu64 "}}", name, bytes);
}

static void put_counters(const struct process *process, const struct timeline *timeline,
                         const struct theory_line *line)
{
    uint64_t at_us = 0, last_theory = 0;
    const struct level_mark *last = NULL;
    ARRAY_FOREACH (row, &timeline->rows) {
        const struct level_mark *mark = &row->mark;
        /* A viewer shows only the last of the values at one time, which could hide a peak. */
        uint64_t real_us = timestamp(process, mark->time_ns, mark->event);
        at_us = last && real_us <= at_us ? at_us + 1 : real_us;
        if (!last || mark->allocated != last->allocated)
            put_counter(process, at_us, "allocated", mark->allocated);
        if (!last || mark->reserved != last->reserved)
            put_counter(process, at_us, "reserved", mark->reserved);
        if (mark->asleep != (last ? last->asleep : 0))
            put_counter(process, at_us, "asleep", mark->asleep);
        for (int bucket = 0; bucket < BUCKET_COUNT; bucket++)
            if (!last || mark->buckets[bucket] != last->buckets[bucket])
                put_counter(process, at_us, bucket_name(bucket), mark->buckets[bucket]);
        uint64_t theory = line_total(line, row->due);
        if (line->source && (!last || theory != last_theory))
            put_counter(process, at_us, "theory", theory);
        last_theory = theory;
        last = mark;
    }
    ARRAY_FOREACH (incident, &timeline->incidents) {
        bool gap = incident->event.kind == EVENT_GAP;
        open_event(process, 'i', TRACK_PHASES,
                   timestamp(process, incident->event.time_ns, incident->index));
        fprintf(process->out, ",\"s\":\"p\",\"name\":\"%s\",\"args\":{\"%s\":%" PRIu64 "}}",
                gap ? "gap in the recording" : "out of memory", gap ? "allocations" : "bytes",
                incident->event.bytes);
    }
}

static void put_step(const struct process *process)
{
    if (!process->step)
        return;
    open_event(process, 'X', TRACK_STEPS, process->step_start_us);
    fprintf(process->out, ",\"dur\":%" PRIu64 ",\"name\":\"step %" PRIu32 "\"}",
            process->step_end_us - process->step_start_us, process->step);
}

static void put_stretch(void *context, const struct stretch *stretch)
{
    struct process *process = context;
    uint64_t start_us = timestamp(process, stretch->start_ns, stretch->first_event);
    uint64_t end_us = timestamp(process, stretch->end_ns, stretch->end_event);
    if (stretch->step != process->step) {
        put_step(process);
        process->step = stretch->step;
        process->step_start_us = start_us;
    }
    process->step_end_us = end_us;
    open_event(process, 'X', TRACK_PHASES, start_us);
    fprintf(process->out, ",\"dur\":%" PRIu64 ",\"name\":\"%s\"}", end_us - start_us,
            phase_name(stretch->phase));
}

static void put_device(struct export_stream *stream, const struct device_report *device)
{
    const struct run_info *run = &device->source->run;
    struct process process = {
        .out = stream->out,
        /* Perfetto wants the ids of processes and threads to be all different. */
        .pid = 10 * (stream->devices_written + 1),
        /* Several processes line up by the wall clock. */
        .origin_us = stream->several_processes ? run->start_unix_ns / 1000 : 0,
        .has_times = device->model.totals.end_ns != 0,
    };
    AUTO_FREE char *owner = run->rank >= 0 ? xasprintf("rank %d", run->rank) : xstrdup(run->path);
    AUTO_FREE char *name = xasprintf("%s, GPU %d%s", owner, device->info->index,
                                     run->simulated_gpu[0] ? " (simulated)" : "");
    put_name(&process, "process_name", TRACK_STEPS, name);
    put_name(&process, "thread_name", TRACK_STEPS, "steps");
    put_name(&process, "thread_name", TRACK_PHASES, "phases");
    size_t rows = stream->several_processes ? MOST_ROWS_AMONG_MANY : MOST_ROWS;
    struct timeline timeline =
        timeline_with_close_ups(device, rows / device->source->devices.count);
    put_counters(&process, &timeline, &device->theory->line);
    timeline_deinit(&timeline);
    stretches_walk(&device->model, put_stretch, &process);
    put_step(&process);
}

static void begin(struct export_stream *stream)
{
    fputs("{\"traceEvents\":[\n{\"ph\":\"M\",\"pid\":10,\"tid\":11,\"ts\":0,"
          "\"name\":\"process_sort_index\",\"args\":{\"sort_index\":0}}",
          stream->out);
}

static void end(struct export_stream *stream)
{
    fputs("\n],\"displayTimeUnit\":\"ms\"}\n", stream->out);
}

const struct export perfetto_export = {"perfetto", .begin = begin, .device = put_device,
                                       .end = end};
