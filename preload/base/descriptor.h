/* What a descriptor stands for, and whose table it is in. */
#pragma once

#include <stdbool.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Linux 5.9 has these, and older headers do not. */
#ifndef SYS_close_range
#define SYS_close_range 436
#endif
#define RANGE_UNSHARE 2

struct file_id {
    dev_t device;
    ino_t inode;
};

/* All zeros if it is closed. */
static inline struct file_id descriptor_file(int descriptor)
{
    struct stat status;
    return fstat(descriptor, &status) ? (struct file_id){0}
                                      : (struct file_id){status.st_dev, status.st_ino};
}

static inline bool descriptor_is(int descriptor, struct file_id file)
{
    struct file_id found = descriptor_file(descriptor);
    return (file.device || file.inode) && found.device == file.device && found.inode == file.inode;
}

static inline bool descriptors_can_unshare(void)
{
    return !syscall(SYS_close_range, ~0U, ~0U, 0);
}

/* Gives this thread a table of its own, with copies of the first `count` descriptors. */
static inline bool descriptors_unshare(unsigned count)
{
    return !syscall(SYS_close_range, count, ~0U, RANGE_UNSHARE);
}
