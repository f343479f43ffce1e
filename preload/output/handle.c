#include "preload/output/handle.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <linux/magic.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/vfs.h>

#include "preload/base/aside.h"
#include "preload/base/descriptor.h"
#include "preload/output/claim.h"
#include "preload/output/keeper.h"

#ifndef FUSE_SUPER_MAGIC
#define FUSE_SUPER_MAGIC 0x65735546
#endif

static struct handle {
    char *path;
    struct file_id file;
    struct trace_header *page; /* NULL where the keeper has the file */
    char page_link[64];        /* in /proc, to the file's present name */
    int kept_descriptor;
} handle;

struct opening {
    const struct trace_header *header;
    bool is_for_keeper;
    int error_number;
};

struct use {
    handle_work *work;
    void *data;
    int error_number;
};

int write_all(int descriptor, const void *data, size_t size, uint64_t offset)
{
    for (size_t done = 0; done < size;) {
        ssize_t count =
            pwrite(descriptor, (const char *)data + done, size - done, (off_t)(offset + done));
        if (count > 0)
            done += (size_t)count;
        else if (count == 0 || errno != EINTR)
            return count ? errno : ENOSPC;
    }
    return 0;
}

static void map_page(int descriptor)
{
    struct statfs system;
    if (!fstatfs(descriptor, &system) && system.f_type == FUSE_SUPER_MAGIC)
        return;
    size_t size = (size_t)sysconf(_SC_PAGESIZE);
    char *page = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
    if (page == MAP_FAILED)
        return;
    madvise(page, size, MADV_DONTFORK);
    handle.page = (struct trace_header *)page;
    snprintf(handle.page_link, sizeof handle.page_link, "/proc/self/map_files/%lx-%lx",
             (unsigned long)page, (unsigned long)(page + size));
}

/* A file that is left for the keeper stays empty, and so can be claimed again. */
static void open_file(void *data)
{
    struct opening *opening = data;
    int descriptor = claim_file(handle.path, opening->header->job);
    if (descriptor < 0) {
        opening->error_number = errno;
        return;
    }
    handle.file = descriptor_file(descriptor);
    if (opening->is_for_keeper)
        handle.kept_descriptor = descriptor;
    else
        map_page(descriptor);
    if (handle.page || opening->is_for_keeper)
        opening->error_number = write_all(descriptor, opening->header, sizeof *opening->header, 0);
    if (opening->error_number)
        unlink(handle.path);
    if (opening->error_number || !opening->is_for_keeper)
        close(descriptor);
}

int handle_open(char path[PATH_MAX], const struct trace_header *header)
{
    handle = (struct handle){0};
    handle.path = path;
    struct opening opening = {.header = header};
    aside(open_file, &opening);
    if (opening.error_number || handle.page)
        return opening.error_number;
    if (!keeper_start())
        return EAGAIN;
    opening.is_for_keeper = true;
    keeper_run(open_file, &opening);
    return opening.error_number;
}

static int open_if_ours(const char *path)
{
    int descriptor = open(path, O_RDWR | O_CLOEXEC | O_NOCTTY);
    if (descriptor < 0 || descriptor_is(descriptor, handle.file))
        return descriptor;
    close(descriptor);
    errno = ENOENT;
    return -1;
}

/* Apart, so that a signal handler's small stack seldom has to hold the path. */
static __attribute__((noinline)) int open_renamed(void)
{
    char path[PATH_MAX];
    ssize_t length = readlink(handle.page_link, path, sizeof path - 1);
    path[length > 0 ? length : 0] = '\0';
    return open_if_ours(path);
}

static void use_reopened(void *data)
{
    struct use *use = data;
    int descriptor = open_if_ours(handle.path);
    if (descriptor < 0 && errno == ENOENT)
        descriptor = open_renamed();
    use->error_number = descriptor < 0 ? errno : use->work(descriptor, use->data);
    if (descriptor >= 0)
        close(descriptor);
}

/* The check is for kernels before 5.9, where the keeper shares the program's table. */
static void use_kept(void *data)
{
    struct use *use = data;
    use->error_number = descriptor_is(handle.kept_descriptor, handle.file)
                            ? use->work(handle.kept_descriptor, use->data)
                            : EBADF;
}

int handle_use(handle_work *work, void *data)
{
    struct use use = {work, data, 0};
    if (handle.page)
        aside(use_reopened, &use);
    else
        keeper_run(use_kept, &use);
    return use.error_number;
}

/* The kernel does the store, so a file that was cut short gives an error and no SIGBUS. */
void handle_force_state(enum trace_state state)
{
    int error_number = errno;
    if (handle.page)
        syscall(SYS_futex, &handle.page->state, FUTEX_WAKE_OP, 0, NULL, &handle.page->state,
                FUTEX_OP(FUTEX_OP_SET, state, FUTEX_OP_CMP_EQ, 0));
    errno = error_number;
}
