/* Leaves out the middle of a long run, for a quick look. */
#include <string.h>

#include "report/read/trace/trace.h"

static bool starts_epoch(const struct chunk *chunk)
{
    return chunk->header.flags & TRACE_CHUNK_STARTS_EPOCH;
}

/* The first epoch stays, since it shows how the model was built and so what the weights are. */
static void drop_middle(chunk_list *chunks, uint64_t bytes)
{
    size_t middle = 1;
    while (middle < chunks->count && !starts_epoch(&chunks->items[middle]))
        middle++;
    size_t recent = chunks->count;
    for (uint64_t kept = 0; recent > middle;) {
        kept += chunks->items[--recent].header.used;
        if (kept >= bytes && starts_epoch(&chunks->items[recent]))
            break;
    }
    if (recent <= middle)
        return;
    memmove(chunks->items + middle, chunks->items + recent,
            (chunks->count - recent) * sizeof *chunks->items);
    chunks->count -= recent - middle;
}

void chunks_keep_recent(struct source *source)
{
    if (source->recent_bytes == UINT64_MAX)
        return;
    struct trace *trace = source->state;
    ARRAY_FOREACH (device, &source->devices)
        drop_middle(&trace->streams[TRACE_STREAM_OF_DEVICE(device->index)], source->recent_bytes);
}
