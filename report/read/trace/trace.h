/* Reads the tracer's files: preload/format.h has the format. This header is the folder's own. */
#pragma once

#include <stdio.h>

#include "preload/format.h"
#include "report/read/cursor.h"
#include "report/read/source.h"

extern const struct source_format trace_format;

/* A chunk as it stood when the file was opened. A running job may have added to it since. */
struct chunk {
    struct trace_chunk header;
    uint64_t offset; /* of the header */
    bool is_copied;  /* and so the offset is in the copy */
};

typedef ARRAY(struct chunk) chunk_list;
/* From the file's numbers to the catalog's. */
typedef ARRAY(uint32_t) number_list;

/* The catalog's numbers of what a site spells out; 0 where it does not. */
struct site_details {
    uint32_t stack, shape;
};

struct device_details {
    ARRAY(struct site_details) sites; /* of those that have any, in order */
    uint64_t good_records;            /* before the first that is damaged */
};

struct trace {
    struct trace_header header;
    chunk_list streams[TRACE_STREAM_OF_DEVICE(TRACE_MAX_DEVICES)]; /* by rising sequence */
    number_list texts, frames, stacks, shapes;
    struct trace_device {
        struct device_info info;
        unsigned layers; /* a bit for each that it has */
        bool is_secured;
        struct device_details details;
    } devices[TRACE_MAX_DEVICES];
    bool has_site_details;
    bool may_change;
    FILE *copy; /* of chunks that a running job may reuse; or NULL */
    /* Whose segments are the blocks of a device without an allocator; NULL for everyone's. */
    const struct framework *uncached;
};

bool trace_read_header(int descriptor, struct trace_header *header, struct error *error);
/* The tracer locks its file for as long as its process lives. */
bool trace_is_locked(int descriptor);

/* Fills `streams` as they stood at one moment, even while the file is written. Sets `run.cut`. */
void chunks_list(struct source *source);
/* Leaves, of each device, the start and at least the last `source->recent_bytes`. */
void chunks_keep_recent(struct source *source);
/* Makes sure that every reading of a device's chunks finds the same, by copying them if a running
 * job might reuse them. Those that it has reused already leave the list. */
void chunks_secure(struct source *source, int device_index);
/* Loads a chunk's records into `buffer`, which holds a whole chunk. False if they are gone. */
bool chunk_load(const struct source *source, const struct chunk *chunk, uint8_t *buffer,
                struct cursor *records);

/* The rest of a typed record, whose head has been read. */
static inline struct cursor record_fields(struct cursor *records)
{
    uint64_t length = cursor_varint(records);
    const uint8_t *start = records->at;
    cursor_bytes(records, length);
    return (struct cursor){start, start, records->at, records->failed};
}

/* These fail the cursor for a number that is out of range, and then give 0. */
static inline uint64_t field_below(struct cursor *fields, uint64_t limit)
{
    uint64_t value = cursor_varint(fields);
    fields->failed |= value >= limit;
    return value < limit ? value : 0;
}

static inline uint32_t field_number(struct cursor *fields, const number_list *numbers)
{
    return numbers->items[field_below(fields, numbers->count)];
}

/* Adds it to the catalog. */
uint32_t field_shape(struct cursor *fields, struct catalog *catalog);

/* Fills the catalog, the run's facts and the devices' descriptions. Damage ends the definitions and
 * sets `run.cut`; false is for a file that passes a limit. */
bool definitions_read(struct source *source, struct error *error);

/* Completes the catalog, by a reading of each device. */
void site_details_learn(struct source *source);

/* A function's name as people write it, without its parameters. The caller frees it. */
char *readable_symbol(const char *symbol);
/* The same for a function that has only its offset in the module. */
char *unnamed_symbol(uint64_t offset);
