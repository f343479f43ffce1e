/* The two tables: a row for each allocation, and a row for each point of the timeline. Columns are
 * only ever added, at the end. */
#include <inttypes.h>
#include <string.h>

#include "report/analysis/theory/theory.h"
#include "report/analysis/usage/lifetimes.h"
#include "report/analysis/usage/timeline.h"
#include "report/base/utf8.h"
#include "report/view/export/export.h"

/* A comma, then the user's text. A spreadsheet runs a cell that starts like a formula, even behind
 * blanks, and takes an apostrophe before it to mean text. Some split cells at semicolons too. */
static void put_text(FILE *out, const char *text)
{
    AUTO_FREE char *clean = utf8_printable(text);
    char first = clean[strspn(clean, " ")];
    bool quoted = strpbrk(clean, ",;\"");
    fprintf(out, ",%s%s", quoted ? "\"" : "", first && strchr("=+-@", first) ? "'" : "");
    for (const char *at = clean; *at; at++) {
        if (*at == '"')
            fputc_unlocked('"', out);
        fputc_unlocked(*at, out);
    }
    fputs(quoted ? "\"" : "", out);
}

/* A comma, then the number, or nothing where it is unknown. */
static void put_count(FILE *out, bool known, uint64_t count)
{
    if (known)
        fprintf(out, ",%" PRIu64, count);
    else
        fputc(',', out);
}

#define PROCESS_COLUMNS ",device,rank,pid"

static void put_process(FILE *out, const struct device_report *device)
{
    const struct run_info *run = &device->source->run;
    fprintf(out, ",%d", device->info->index);
    put_count(out, run->rank >= 0, (uint64_t)run->rank);
    put_count(out, run->pid > 0, (uint64_t)run->pid);
}

static void put_shape(FILE *out, const struct shape *shape)
{
    put_count(out, shape->requested, shape->requested);
    fputs(shape->rank >= 0 ? ",\"[" : ",", out);
    for (int i = 0; i < shape->rank; i++)
        fprintf(out, "%s%" PRIu64, i ? ", " : "", shape->dims[i]);
    fprintf(out, "%s,%s", shape->rank >= 0 ? "]\"" : "",
            shape->dtype == DTYPE_UNKNOWN ? "" : dtype_name(shape->dtype));
}

struct table {
    FILE *out;
    const struct device_report *device;
};

static void put_allocation(void *context, const struct lifetime *lifetime)
{
    FILE *out = ((struct table *)context)->out;
    const struct device_report *device = ((struct table *)context)->device;
    if (ferror_unlocked(out))
        return;
    const struct event *event = &lifetime->allocation;
    const struct origin *origin = origin_of(device->origins, event->stack);
    const struct frame *line = call_site_of(device->origins, event->stack).line;
    fprintf(out, "%" PRIu64 ",%" PRIu64 ",%s", event->address, event->bytes,
            bucket_name(event->bucket));
    put_shape(out, &device->catalog->shapes.items[event->shape]);
    fprintf(out, ",%" PRIu32 ",%s,%" PRIu64, event->step, phase_name(event->phase), event->time_ns);
    put_count(out, lifetime->freed, lifetime->free_ns);
    put_count(out, lifetime->freed, lifetime->free_step);
    put_text(out, line->file);
    put_count(out, line->line, line->line);
    put_text(out, line->function);
    put_text(out, origin->operator_name);
    put_text(out, origin->module_class);
    fprintf(out, ",%" PRIu32 ",%u", event->stream, event->thread);
    put_process(out, device);
    fputc('\n', out);
}

static void begin_allocations(struct export_stream *stream)
{
    fputs("address,bytes,bucket,requested,shape,dtype,step,phase,time_ns,freed_ns,freed_step,"
          "file,line,function,operator,module,stream,thread" PROCESS_COLUMNS "\n",
          stream->out);
}

static void put_allocations(struct export_stream *stream, const struct device_report *device)
{
    lifetimes_walk(&device->model, put_allocation, &(struct table){stream->out, device});
}

const struct export csv_export = {"csv", .begin = begin_allocations, .device = put_allocations};

static void begin_timeline(struct export_stream *stream)
{
    fputs("event,time_ns,step,phase,allocated,reserved", stream->out);
    for (int bucket = 0; bucket < BUCKET_COUNT; bucket++)
        fprintf(stream->out, ",%s", bucket_name(bucket));
    fputs(PROCESS_COLUMNS ",theory,asleep\n", stream->out);
}

static void put_timeline(struct export_stream *stream, const struct device_report *device)
{
    const struct theory_line *line = &device->theory->line;
    ARRAY_FOREACH (each, &device->timelines->run.rows) {
        const struct level_mark *row = &each->mark;
        fprintf(stream->out, "%" PRIu64 ",%" PRIu64 ",%" PRIu32 ",%s,%" PRIu64 ",%" PRIu64,
                row->event, row->time_ns, row->step, phase_name(row->phase), row->allocated,
                row->reserved);
        for (int bucket = 0; bucket < BUCKET_COUNT; bucket++)
            put_count(stream->out, true, row->buckets[bucket]);
        put_process(stream->out, device);
        put_count(stream->out, line->source, line_total(line, each->due));
        put_count(stream->out, true, row->asleep);
        fputc('\n', stream->out);
    }
}

const struct export timeline_export = {"timeline", .begin = begin_timeline, .device = put_timeline};
