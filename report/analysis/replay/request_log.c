#include "report/analysis/replay/request_log.h"

#include <string.h>
#include <unistd.h>

#define LANES 4

void request_log_write_long(struct request_log *log, struct request request)
{
    const uint32_t words[REQUEST_MOST_WORDS] = {
        (uint32_t)request.kind << 2 | LONG_FORM,
        request.name,
        request.arena,
        (uint32_t)request.size,
        (uint32_t)(request.size >> 32),
        (uint32_t)request.address,
        (uint32_t)(request.address >> 32),
    };
    memcpy(log->words + log->length, words, sizeof words);
    request_log_advance(log, REQUEST_MOST_WORDS, words[0] + request.name + request.size);
}

static bool store_in_file(struct request_log *log, size_t size)
{
    if (!log->file && !log->file_failed)
        log->file = tmpfile();
    if (!log->file || log->file_failed ||
        pwrite(fileno(log->file), log->words, size, (off_t)log->file_size) != (ssize_t)size) {
        log->file_failed = true;
        return false;
    }
    log->file_size += size;
    return true;
}

static void store(struct request_log *log, uint32_t length)
{
    size_t size = length * sizeof log->words[0];
    struct log_chunk chunk = {.offset = log->file_size, .length = length};
    if (log->memory_used + size <= LOG_MEMORY || !store_in_file(log, size)) {
        chunk.words = memcpy(xrealloc(NULL, size, 1), log->words, size);
        log->memory_used += size;
    }
    *ARRAY_PUSH(&log->chunks) = chunk;
}

/* Chunks are told apart by a hash, in lanes that the processor works on side by side. */
static void close_chunk(struct request_log *log, uint32_t length)
{
    uint64_t key[LANES] = {length};
    uint32_t at = 0;
    for (; at + 2 * LANES <= length; at += 2 * LANES) {
        uint64_t values[LANES];
        memcpy(values, log->words + at, sizeof values);
        for (int lane = 0; lane < LANES; lane++)
            key[lane] = hash_in(key[lane], values[lane]);
    }
    for (; at < length; at++)
        key[0] = hash_in(key[0], log->words[at]);
    struct interned entry = intern(&log->chunk_ids, key, sizeof key);
    if (entry.is_new)
        store(log, length);
    *ARRAY_PUSH(&log->order) = entry.id;
    log->length -= length;
    memmove(log->words, log->words + length, log->length * sizeof log->words[0]);
    log->cut = 0;
}

void request_log_cut(struct request_log *log)
{
    close_chunk(log, log->cut);
}

void request_log_finish(struct request_log *log)
{
    if (log->length)
        close_chunk(log, log->length);
}

const uint32_t *request_log_chunk(const struct request_log *log, uint32_t chunk, uint32_t *buffer)
{
    const struct log_chunk *stored = &log->chunks.items[chunk];
    if (stored->words)
        return stored->words;
    size_t size = stored->length * sizeof buffer[0];
    return pread(fileno(log->file), buffer, size, (off_t)stored->offset) == (ssize_t)size ? buffer
                                                                                          : NULL;
}

void request_log_deinit(struct request_log *log)
{
    ARRAY_FOREACH (chunk, &log->chunks)
        free(chunk->words);
    ARRAY_FREE(&log->chunks);
    ARRAY_FREE(&log->order);
    intern_deinit(&log->chunk_ids);
    if (log->file)
        fclose(log->file);
}
