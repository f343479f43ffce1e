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
#include "preload/output/claim.h"
#include "preload/output/identity.h"

#define DEFAULT_MAX_SIZE GIB
#define SMALLEST_MAX_SIZE (256 * KIB)
#define LARGEST_CHUNK (64 * KIB)
#define SMALLEST_CHUNK (8 * KIB)
/* Chunks shrink until the cap holds this many, so that parts of the run can be dropped. */
#define WANTED_CHUNKS 256
/* Out of the way of programs that count on the numbers of their first descriptors. */
#define FIRST_DESCRIPTOR 256

static struct trace_file {
    bool is_open;
    int descriptor;
    struct stat identity;
    struct trace_header header;
    uint32_t chunk_limit, chunk_count;
    char path[PATH_MAX];
} file;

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

static bool fail_to_write(int error_number)
{
    return tracing_fail("cannot write %s: %s", file.path,
                        error_number == ESPIPE ? "it is not a regular file"
                                               : strerror(error_number));
}

/* A program may close every descriptor, and then open a file of its own under our number. */
static bool is_descriptor_ours(void)
{
    struct stat status;
    return !fstat(file.descriptor, &status) && status.st_dev == file.identity.st_dev &&
           status.st_ino == file.identity.st_ino;
}

/* Passing the limit on file size would raise SIGXFSZ, which kills. */
static bool can_write_up_to(uint64_t end)
{
    struct rlimit limit;
    if (!is_descriptor_ours())
        return tracing_fail("the program closed %s", file.path);
    if (!getrlimit(RLIMIT_FSIZE, &limit) && end > limit.rlim_cur)
        return tracing_fail("%s has reached the limit on file size (ulimit -f)", file.path);
    return true;
}

static uint64_t chunk_offset(uint32_t chunk)
{
    return (uint64_t)chunk * file.header.chunk_size;
}

bool file_write(uint32_t chunk, size_t offset, const void *data, size_t size)
{
    UNDISTURBED();
    uint64_t start = chunk_offset(chunk) + offset;
    if (!can_write_up_to(start + size))
        return false;
    for (size_t done = 0; done < size;) {
        ssize_t count =
            pwrite(file.descriptor, (const char *)data + done, size - done, (off_t)(start + done));
        if (count > 0)
            done += (size_t)count;
        else if (count == 0 || errno != EINTR)
            return fail_to_write(count ? errno : ENOSPC);
    }
    return true;
}

bool file_extend(uint32_t chunk)
{
    UNDISTURBED();
    if (!can_write_up_to(chunk_offset(chunk + 1)))
        return false;
    int error_number = 0;
    do
        error_number =
            posix_fallocate(file.descriptor, (off_t)chunk_offset(chunk), file.header.chunk_size);
    while (error_number == EINTR);
    if (error_number)
        return fail_to_write(error_number);
    file.chunk_count = chunk + 1;
    return true;
}

uint8_t *file_map(uint32_t chunk)
{
    UNDISTURBED();
    void *memory = is_descriptor_ours()
                       ? mmap(NULL, file.header.chunk_size, PROT_READ | PROT_WRITE, MAP_SHARED,
                              file.descriptor, (off_t)chunk_offset(chunk))
                       : MAP_FAILED;
    if (memory == MAP_FAILED)
        return NULL;
    madvise(memory, file.header.chunk_size, MADV_DONTFORK);
    return memory;
}

bool file_open(void)
{
    UNDISTURBED();
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    struct rank rank = identity_rank();
    file.header = (struct trace_header){
        .magic = TRACE_MAGIC,
        .version = TRACE_VERSION,
        .start_unix_ns = (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec,
        .job = identity_job(),
        .pid = getpid(),
        .rank = rank.rank,
        .world_size = rank.world_size,
        .exit_status = -1,
    };
    choose_sizes();
    if (!identity_path(rank, file.path, sizeof file.path))
        return tracing_fail("cannot name the trace: the path is too long, or its folder is gone");
    int descriptor = claim_file(file.path, file.header.job);
    if (descriptor < 0)
        return fail_to_write(errno);
    file.descriptor = fcntl(descriptor, F_DUPFD_CLOEXEC, FIRST_DESCRIPTOR);
    if (file.descriptor < 0)
        file.descriptor = descriptor;
    else
        close(descriptor);
    fstat(file.descriptor, &file.identity);
    if (!file_write(0, 0, &file.header, sizeof file.header)) {
        unlink(file.path);
        close(file.descriptor);
        return false;
    }
    bus_error_catch(file.header.chunk_size);
    file.is_open = true;
    return true;
}

/* Up to the last record of the last chunk. */
static uint64_t used_length(void)
{
    struct trace_chunk last;
    uint64_t start = file.chunk_count > 1 ? chunk_offset(file.chunk_count - 1) : sizeof file.header;
    if (pread(file.descriptor, &last, sizeof last, (off_t)start) != sizeof last)
        return 0;
    return start + sizeof last + last.used;
}

uint64_t file_close(enum trace_state state, int exit_status)
{
    UNDISTURBED();
    if (!file.is_open || !is_descriptor_ours())
        return 0;
    file.header.state = state;
    file.header.exit_status = exit_status;
    file.header.length = used_length();
    if (!file.header.length || !file_write(0, 0, &file.header, sizeof file.header) ||
        ftruncate(file.descriptor, (off_t)file.header.length))
        return 0;
    return file.header.length;
}

void file_forget(void)
{
    if (file.is_open && is_descriptor_ours())
        close(file.descriptor);
    file = (struct trace_file){0};
    bus_error_cover_nothing();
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
