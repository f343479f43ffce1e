#include "preload/output/file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "preload/base/lock.h"
#include "preload/base/size.h"
#include "preload/base/status.h"
#include "preload/output/bus_error.h"
#include "preload/output/handle.h"
#include "preload/output/identity.h"

#define DEFAULT_MAX_SIZE GIB
#define SMALLEST_MAX_SIZE (256 * KIB)
#define LARGEST_CHUNK (64 * KIB)
#define SMALLEST_CHUNK (8 * KIB)
/* Chunks shrink until the cap holds this many, so that parts of the run can be dropped. */
#define WANTED_CHUNKS 256

static struct trace_file {
    bool is_open, is_abandoned;
    struct trace_header header; /* as it was first written */
    uint32_t chunk_limit, chunk_count;
    char path[PATH_MAX];
} file;

struct span {
    uint64_t offset;
    size_t size;
    void *data;
};

struct ending {
    struct trace_header header;
    bool is_final;
};

static uint64_t max_size(void)
{
    const char *text = getenv("VRAMTRACE_MAX_SIZE");
    uint64_t size = DEFAULT_MAX_SIZE;
    char complaint[256];
    if (text && *text && !size_read(text, &size, complaint, sizeof complaint)) {
        say("VRAMTRACE_MAX_SIZE: %s. Using %s.", complaint, SIZE(DEFAULT_MAX_SIZE));
    } else if (size && size < SMALLEST_MAX_SIZE) {
        say("VRAMTRACE_MAX_SIZE is too small to hold a trace. Using 256 KiB.");
        size = SMALLEST_MAX_SIZE;
    }
    return size ?: UINT64_MAX;
}

static void choose_sizes(void)
{
    uint64_t size = max_size();
    uint64_t page_size = (uint64_t)sysconf(_SC_PAGESIZE);
    uint64_t chunk_size = LARGEST_CHUNK;
    while (chunk_size > SMALLEST_CHUNK && chunk_size > page_size &&
           size / chunk_size < WANTED_CHUNKS)
        chunk_size /= 2;
    file.header.chunk_size = (uint32_t)chunk_size;
    file.chunk_limit = size / chunk_size < INT32_MAX ? (uint32_t)(size / chunk_size) : INT32_MAX;
}

/* Returns whether there was no error. */
static bool check(int error_number)
{
    return !error_number || tracing_fail("cannot write %s: %s", file.path,
                                         error_number == ESPIPE ? "it is not a regular file"
                                                                : strerror(error_number));
}

/* Passing the limit on file size would raise SIGXFSZ, which kills. */
static bool is_within_limit(uint64_t end)
{
    struct rlimit limit;
    return getrlimit(RLIMIT_FSIZE, &limit) || end <= limit.rlim_cur;
}

static bool can_write_up_to(uint64_t end)
{
    return is_within_limit(end) ||
           tracing_fail("%s has reached the limit on file size (ulimit -f)", file.path);
}

static uint64_t chunk_offset(uint32_t chunk)
{
    return (uint64_t)chunk * file.header.chunk_size;
}

static int write_span(int descriptor, void *data)
{
    const struct span *span = data;
    return write_all(descriptor, span->data, span->size, span->offset);
}

bool file_write(uint32_t chunk, size_t offset, const void *data, size_t size)
{
    UNDISTURBED();
    struct span span = {chunk_offset(chunk) + offset, size, (void *)data};
    return can_write_up_to(span.offset + size) && check(handle_use(write_span, &span));
}

static int reserve_span(int descriptor, void *data)
{
    const struct span *span = data;
    int error_number = 0;
    do
        error_number = posix_fallocate(descriptor, (off_t)span->offset, (off_t)span->size);
    while (error_number == EINTR);
    return error_number;
}

bool file_extend(uint32_t chunk)
{
    UNDISTURBED();
    struct span span = {chunk_offset(chunk), file.header.chunk_size, NULL};
    if (!can_write_up_to(span.offset + span.size) || !check(handle_use(reserve_span, &span)))
        return false;
    PUBLISH(file.chunk_count, chunk + 1);
    return true;
}

static int map_span(int descriptor, void *data)
{
    struct span *span = data;
    span->data =
        mmap(NULL, span->size, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, (off_t)span->offset);
    return span->data == MAP_FAILED ? errno : 0;
}

uint8_t *file_map(uint32_t chunk)
{
    UNDISTURBED();
    struct span span = {chunk_offset(chunk), file.header.chunk_size, NULL};
    if (handle_use(map_span, &span))
        return NULL;
    madvise(span.data, span.size, MADV_DONTFORK);
    return span.data;
}

/* Up to the last record of the last chunk. It passes the end of a file that was cut short. */
static uint64_t used_length(int descriptor)
{
    uint32_t chunk_count = ACQUIRE(file.chunk_count);
    if (!chunk_count)
        return sizeof file.header;
    struct trace_chunk last;
    uint64_t start = chunk_count > 1 ? chunk_offset(chunk_count - 1) : sizeof file.header;
    bool is_there = pread(descriptor, &last, sizeof last, (off_t)start) == sizeof last;
    return start + sizeof last + (is_there ? last.used : 0);
}

/* A file that someone has emptied stays empty. */
static int write_ending(int descriptor, void *data)
{
    struct ending *ending = data;
    struct trace_header *header = &ending->header;
    struct stat status;
    if (fstat(descriptor, &status) || (size_t)status.st_size < sizeof *header)
        return ENODATA;
    header->length = header->state == TRACE_RUNNING ? 0 : used_length(descriptor);
    int error_number = write_all(descriptor, header, sizeof *header, 0);
    if (!error_number && ending->is_final && header->length < (uint64_t)status.st_size &&
        ftruncate(descriptor, (off_t)header->length))
        return errno;
    return error_number;
}

static uint64_t unix_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

/* It takes no lock. If another thread gives up meanwhile, that must be the last word. */
static uint64_t set_state(enum trace_state state, int exit_status, bool is_final)
{
    if (!ACQUIRE(file.is_open))
        return 0;
    struct ending ending = {file.header, is_final};
    ending.header.exit_status = exit_status;
    uint64_t milliseconds = (unix_ns() - file.header.start_unix_ns) / 1000000 + 1;
    if (state == TRACE_EXITED && milliseconds <= UINT32_MAX)
        ending.header.milliseconds = (uint32_t)milliseconds;
    bool is_written = false;
    do {
        ending.header.state = ACQUIRE(file.is_abandoned) ? TRACE_ABANDONED : state;
        is_written = is_within_limit(sizeof file.header) && !handle_use(write_ending, &ending);
        if (!is_written)
            handle_force_state(ending.header.state);
    } while (ending.header.state != TRACE_ABANDONED && ACQUIRE(file.is_abandoned));
    return is_written ? ending.header.length : 0;
}

static void abandon(void)
{
    PUBLISH(file.is_abandoned, true);
    set_state(TRACE_ABANDONED, -1, false);
}

bool file_open(void)
{
    UNDISTURBED();
    struct rank rank = identity_rank();
    file.header = (struct trace_header){
        .magic = TRACE_MAGIC,
        .version = TRACE_VERSION,
        .start_unix_ns = unix_ns(),
        .job = identity_job(),
        .pid = getpid(),
        .rank = rank.rank,
        .world_size = rank.world_size,
        .exit_status = -1,
    };
    choose_sizes();
    if (!identity_path(rank, file.path, sizeof file.path))
        return tracing_fail("cannot name the trace: the path is too long, or its folder is gone");
    if (!can_write_up_to(sizeof file.header) || !check(handle_open(file.path, &file.header)))
        return false;
    bus_error_catch(file.header.chunk_size);
    PUBLISH(file.is_open, true);
    tracing_on_failure(abandon);
    if (__atomic_load_n(&tracing, __ATOMIC_SEQ_CST) == TRACING_FAILED) /* in another thread */
        abandon();
    return true;
}

void file_mark(enum trace_state state, int exit_status)
{
    set_state(state, exit_status, false);
}

uint64_t file_close(enum trace_state state, int exit_status)
{
    return set_state(state, exit_status, true);
}

void file_forget(void)
{
    file = (struct trace_file){0};
    bus_error_forget();
}

const char *file_path(void)
{
    return file.path;
}

uint32_t file_chunk_size(void)
{
    return file.header.chunk_size;
}

uint32_t file_chunk_limit(void)
{
    return file.chunk_limit;
}
