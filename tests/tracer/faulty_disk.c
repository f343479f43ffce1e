/* Preloaded to stand for a file system with the fault that $DISK names. */
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#define DISK_SIZE (256 << 10)

static pthread_t main_thread;

__attribute__((constructor)) static void note_main_thread(void)
{
    main_thread = pthread_self();
}

static int fails(const char *fault, int error_number)
{
    if (strcmp(getenv("DISK"), fault) != 0)
        return 0;
    errno = error_number;
    return 1;
}

/* The tracer calls mmap() in a thread that lacks the program's descriptors. */
static int tell(const char *line)
{
    return write(open("/proc/self/fd/1", O_WRONLY), line, strlen(line)) > 0;
}

int posix_fallocate(int descriptor, off_t offset, off_t size)
{
    if (offset + size > DISK_SIZE && fails("full", ENOSPC))
        return ENOSPC;
    return ftruncate(descriptor, offset + size) ? errno : 0;
}

void *mmap(void *address, size_t size, int protection, int flags, int descriptor, off_t offset)
{
    if (descriptor >= 0 && flags & MAP_SHARED && fails("cannot-map", ENODEV))
        return MAP_FAILED;
    /* The second chunk of a thread but the main one never comes. */
    static __thread int chunks;
    if (descriptor >= 0 && pthread_self() != main_thread && chunks++ && fails("stalls", 0) &&
        tell("stalled\n"))
        pause();
    return (void *)syscall(SYS_mmap, address, size, protection, flags, descriptor, offset);
}

int flock(int descriptor, int operation)
{
    return fails("cannot-lock", ENOLCK) ? -1 : (int)syscall(SYS_flock, descriptor, operation);
}

int open(const char *path, int flags, ...)
{
    va_list arguments;
    va_start(arguments, flags);
    int mode = flags & O_CREAT ? va_arg(arguments, int) : 0;
    va_end(arguments);
    if (flags & O_CREAT && fails("read-only", EROFS))
        return -1;
    return (int)syscall(SYS_openat, AT_FDCWD, path, flags, mode);
}
