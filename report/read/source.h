/* One recorded process, whatever the file's format: what is known of the run, and each device's
 * events as a stream that can be read any number of times. */
#pragma once

#include "report/base/error.h"
#include "report/read/catalog.h"
#include "report/read/census.h"
#include "report/read/doubt.h"
#include "report/read/event.h"
#include "report/read/framework.h"
#include "report/read/inventory.h"

/* In both structures texts belong to the catalog, and are "" where unknown. */
struct device_info {
    int index;
    /* Whose blocks EVENT_ALLOC gives: one of `allocators`, or bare CUDA where there is none. It may
     * be changed between readings. The others' segments then count as libraries' memory. */
    const struct framework *framework;
    unsigned allocators; /* a bit for each row of `frameworks` that has tensors here */
    const char *name, *uuid;
    uint64_t total_bytes;             /* 0 where unknown */
    int compute_major, compute_minor; /* 0 where unknown */
    /* The operating system manages it, so the driver counts the page cache as used. */
    bool is_system_memory;
};

static inline bool has_allocator(const struct device_info *device,
                                 const struct framework *framework)
{
    return device->allocators >> (framework - frameworks) & 1;
}

struct run_info {
    const char *path;
    const char *command, *directory, *host;
    const char *python_version, *torch_version, *driver_version;
    const char *simulated_gpu; /* the profile's name, or "" on a real GPU */
    int pid;                   /* 0 where unknown */
    int rank, world_size;      /* -1 where there is none */
    uint64_t start_unix_ns;    /* when time_ns was 0; 0 where unknown */
    uint64_t exit_unix_ns;     /* 0 where unknown */
    bool is_snapshot;          /* PyTorch's own recording, and not a trace */
    bool complete;             /* the process exited in order, and the file has all of it */
    bool cut;                  /* the file ends early or is damaged from some point on */
    bool gave_up;              /* the tracer stopped, and the process went on without it */
    bool running;              /* the process is known to be alive, and traced */
    bool has_exit_status;
    int exit_status;
    /* Sentences for the user about what this recording lacks. */
    ARRAY(const char *) notes;
    doubt_list doubts;
};

#define TORCH_VERSION(major, minor) ((major)*1000UL + (minor))
/* 0 where unknown. */
unsigned long run_torch_version(const struct run_info *run);

/* All but the events is final when source_open() returns, the catalog included. */
struct source {
    struct run_info run;
    struct catalog catalog;
    ARRAY(struct device_info) devices;      /* by rising index */
    ARRAY(struct inventory) inventories;    /* by rising time */
    ARRAY(struct recorded_census) censuses; /* the same */
    const struct source_format *format;
    void *state; /* the format's own */
    int descriptor;
    uint64_t recent_bytes; /* as source_open_recent() got it */
};

/* A format checks its input: every number in an event is in the catalog, every free has its
 * allocation, and slots stay near the number of live blocks. Where a file stops making sense, its
 * events end, at the same place in every reading, and `run.cut` is set by the first. */
struct source_format {
    /* Whether a file that starts with these bytes is this format's to read, or to refuse. */
    bool (*recognises)(const uint8_t *head, size_t size);
    /* Fills in `source`. Its descriptor is a regular file's, and stays open until after close. The
     * caller puts the file's name before the error's message. */
    bool (*open)(struct source *source, uint64_t size, struct error *error);
    /* Also called after a failed open. */
    void (*close)(struct source *source);

    /* A reading of the device at this position in `devices`, from its first event. Readings are
     * independent of each other, and may run on different threads. */
    void *(*start)(struct source *source, size_t device);
    /* Stores up to `capacity` events, which is at least 64. Returns how many, and 0 at the end. */
    size_t (*next)(void *reading, struct event *events, size_t capacity);
    /* How far the reading has come, from 0 to 1. */
    double (*progress)(const void *reading);
    void (*stop)(void *reading);
};

static inline bool is_standard_input(const char *path)
{
    return path[0] == '-' && !path[1];
}

/* Returns NULL, with a message that names the file and the cause, for an unreadable input. */
struct source *source_open(const char *path, struct error *error);
/* The same for a quick look: of a trace, only the start and at least its last `bytes` for each
 * device, with a gap between them. */
struct source *source_open_recent(const char *path, uint64_t bytes, struct error *error);
void source_close(struct source *source);

/* Has each device that has this allocator show it. NULL changes nothing. */
void source_show_allocator(struct source *source, const struct framework *allocator);
