/* Finds and loads the chunks. A running job adds to them, and under its cap reuses them, meanwhile.
 */
#include <pthread.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "report/read/trace/trace.h"

#define STREAM_COUNT TRACE_STREAM_OF_DEVICE(TRACE_MAX_DEVICES)
/* A lock need not show on another host. A file that has changed this lately may be in use. */
#define RECENT_SECONDS 120

static struct stat status_of(const struct source *source)
{
    struct stat status = {0};
    fstat(source->descriptor, &status);
    return status;
}

static bool read_header(const struct source *source, uint64_t offset, struct trace_chunk *header)
{
    return pread(source->descriptor, header, sizeof *header, (off_t)offset) == sizeof *header;
}

static bool is_same_chunk(const struct trace_chunk *first, const struct trace_chunk *second)
{
    return first->stream == second->stream && first->sequence == second->sequence;
}

/* A header that is read while its chunk changes hands can be half of each. */
static bool is_still_there(const struct source *source, const struct chunk *chunk)
{
    struct trace_chunk now;
    return read_header(source, chunk->offset, &now) && is_same_chunk(&now, &chunk->header) &&
           now.used >= chunk->header.used;
}

COMPARATOR(compare_chunks, struct chunk,
           COMPARE(a->header.sequence, b->header.sequence) ?: COMPARE(a->offset, b->offset))

/* One pass over the file, for the streams from `first` up to `end`. */
static void scan(struct source *source, chunk_list *streams, size_t first, size_t end)
{
    const struct trace *trace = source->state;
    uint64_t size = (uint64_t)status_of(source).st_size;
    if (size == sizeof trace->header && source->run.running)
        return;
    for (uint64_t start = 0; start < size; start += trace->header.chunk_size) {
        struct chunk chunk = {.offset = start ?: sizeof trace->header};
        uint64_t records = chunk.offset + sizeof chunk.header;
        if (records > size || !read_header(source, chunk.offset, &chunk.header)) {
            source->run.cut = true;
            break;
        }
        if (chunk.header.used > start + trace->header.chunk_size - records) {
            source->run.cut = true;
            continue;
        }
        uint64_t records_end = records + chunk.header.used;
        if (records_end > size && records_end > (uint64_t)status_of(source).st_size) {
            source->run.cut = true;
            chunk.header.used = (uint32_t)(size - records);
        }
        if (chunk.header.used && chunk.header.stream >= first && chunk.header.stream < end &&
            (!trace->may_change || is_still_there(source, &chunk)))
            *ARRAY_PUSH(&streams[chunk.header.stream]) = chunk;
    }
    for (size_t stream = first; stream < end; stream++)
        ARRAY_SORT(&streams[stream], compare_chunks);
}

/* The first pass fixes where each stream ends. All before that end is final, but the pass may have
 * come by too early to see it, so a second one lists it. */
static void scan_twice(struct source *source, size_t first, size_t end)
{
    struct trace *trace = source->state;
    chunk_list earlier[STREAM_COUNT] = {0};
    scan(source, earlier, first, end);
    scan(source, trace->streams, first, end);
    for (size_t stream = first; stream < end; stream++) {
        chunk_list *chunks = &trace->streams[stream];
        if (!earlier[stream].count) {
            chunks->count = 0;
            continue;
        }
        const struct chunk *last = &earlier[stream].items[earlier[stream].count - 1];
        while (chunks->count &&
               chunks->items[chunks->count - 1].header.sequence >= last->header.sequence)
            chunks->count--;
        *ARRAY_PUSH(chunks) = *last;
        ARRAY_FREE(&earlier[stream]);
    }
}

void chunks_list(struct source *source)
{
    struct trace *trace = source->state;
    struct stat status = status_of(source);
    source->run.cut |=
        trace->header.state != TRACE_RUNNING && (uint64_t)status.st_size < trace->header.length;
    trace->may_change = trace->header.state != TRACE_EXITED &&
                        (source->run.running || status.st_mtime > time(NULL) - RECENT_SECONDS);
    if (!trace->may_change) {
        scan(source, trace->streams, 0, STREAM_COUNT);
        return;
    }
    /* A job defines a thing before it uses it, so the definitions must be the later look. */
    scan_twice(source, TRACE_STREAM_OF_DEVICE(0), STREAM_COUNT);
    scan_twice(source, TRACE_STREAM_DEFINITIONS, TRACE_STREAM_DEFINITIONS + 1);
}

bool chunk_load(const struct source *source, const struct chunk *chunk, uint8_t *buffer,
                struct cursor *records)
{
    const struct trace *trace = source->state;
    int descriptor = chunk->is_copied ? fileno(trace->copy) : source->descriptor;
    size_t size = sizeof chunk->header + chunk->header.used;
    *records = cursor_over(buffer + sizeof chunk->header, chunk->header.used);
    /* The header is looked at last, since a chunk's new owner changes that first. */
    return pread(descriptor, buffer, size, (off_t)chunk->offset) == (ssize_t)size &&
           (chunk->is_copied || is_still_there(source, chunk));
}

/* Without room for a copy, the chunk stays where it is. */
static void copy_chunk(struct trace *trace, struct chunk *chunk, const uint8_t *buffer)
{
    size_t size = sizeof chunk->header + chunk->header.used;
    off_t offset = trace->copy ? lseek(fileno(trace->copy), 0, SEEK_END) : -1;
    if (offset >= 0 && write(fileno(trace->copy), buffer, size) == (ssize_t)size) {
        chunk->offset = (uint64_t)offset;
        chunk->is_copied = true;
    }
}

/* An epoch that has lost a chunk goes as a whole, lest it end within its key frame. */
static void copy_chunks(struct source *source, chunk_list *chunks)
{
    struct trace *trace = source->state;
    AUTO_FREE uint8_t *buffer = xcalloc(1, trace->header.chunk_size);
    size_t kept = 0;
    size_t epoch_start = 0;
    ARRAY_FOREACH (chunk, chunks) {
        struct cursor records;
        if (chunk->header.flags & TRACE_CHUNK_STARTS_EPOCH)
            epoch_start = kept;
        else if (!kept || chunk->header.sequence != chunks->items[kept - 1].header.sequence + 1)
            continue;
        if (chunk_load(source, chunk, buffer, &records)) {
            copy_chunk(trace, chunk, buffer);
            chunks->items[kept++] = *chunk;
        } else {
            kept = epoch_start;
        }
    }
    chunks->count = kept;
}

void chunks_secure(struct source *source, int device_index)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    struct trace *trace = source->state;
    pthread_mutex_lock(&lock);
    if (trace->may_change && !trace->devices[device_index].is_secured) {
        trace->devices[device_index].is_secured = true;
        trace->copy = trace->copy ?: tmpfile();
        copy_chunks(source, &trace->streams[TRACE_STREAM_OF_DEVICE(device_index)]);
    }
    pthread_mutex_unlock(&lock);
}
