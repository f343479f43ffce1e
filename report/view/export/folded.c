/* The peak as folded stacks, `outer;inner;operator;[bucket] BYTES`, for flame graph tools. */
#include <inttypes.h>

#include "report/analysis/usage/flame.h"
#include "report/base/utf8.h"
#include "report/view/export/export.h"

/* The format has no escapes: a semicolon always ends a frame, and a line break a stack. */
static void put_text(FILE *out, const char *text)
{
    AUTO_FREE char *clean = utf8_printable(text);
    for (const char *at = clean; *at; at++)
        fputc_unlocked(*at == ';' ? ':' : *at, out);
}

static void put_frame(FILE *out, const struct frame *frame)
{
    put_text(out, frame->function[0] ? frame->function : frame->file);
    if (frame->line) {
        fputs(" (", out);
        put_text(out, frame->file);
        fprintf(out, ":%" PRIu32 ")", frame->line);
    }
    fputc(';', out);
}

static void put_device(struct export_stream *stream, const struct device_report *device)
{
    FILE *out = stream->out;
    const struct run_info *run = &device->source->run;
    struct flame flame = flame_of(device, FRAME_PYTHON, SIZE_MAX);
    ARRAY(const struct frame *) frames = {0};
    ARRAY_FOREACH (leaf, &flame.leaves) {
        if (stream->several_processes && run->rank >= 0) {
            fprintf(out, "rank %d;", run->rank);
        } else if (stream->several_processes) {
            put_text(out, run->path);
            fputc(';', out);
        }
        fprintf(out, "GPU %d%s;", device->info->index, run->simulated_gpu[0] ? " (simulated)" : "");
        for (uint32_t node = leaf->node; node; node = flame.nodes.items[node].parent)
            *ARRAY_PUSH(&frames) = flame.nodes.items[node].frame;
        while (frames.count)
            put_frame(out, frames.items[--frames.count]);
        put_text(out, leaf->operator_name);
        fprintf(out, "%s[%s] %" PRIu64 "\n", leaf->operator_name[0] ? ";" : "",
                bucket_name(leaf->bucket), leaf->bytes);
    }
    ARRAY_FREE(&frames);
    flame_deinit(&flame);
}

const struct export folded_export = {"folded", .device = put_device};
