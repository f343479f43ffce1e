#include "preload/cuda/nvml_descriptors.h"

#include <fcntl.h>
#include <sys/sysmacros.h>

#include "preload/base/descriptor.h"
#include "preload/base/lock.h"

#define NVIDIA_MAJOR 195

static struct lock lock;
static struct {
    int number;
    struct file_id file;
} watched[4 * WATCHED_DESCRIPTORS];
static size_t watched_count;
static bool has_looked, has_lost_one;

static void watch(int number)
{
    struct file_id file = descriptor_file(number);
    UNDISTURBED();
    HOLD(&lock);
    if (file.inode && watched_count < LENGTH_OF(watched)) {
        watched[watched_count].number = number;
        watched[watched_count++].file = file;
    }
}

/* If the program has started NVML already, its descriptors are among the driver's open ones. */
struct free_descriptors nvml_descriptors_before(void)
{
    bool is_first = !__atomic_exchange_n(&has_looked, true, __ATOMIC_RELAXED);
    struct free_descriptors found;
    for (int number = 0, count = 0; count < WATCHED_DESCRIPTORS; number++) {
        struct stat status;
        if (fcntl(number, F_GETFD) < 0)
            found.numbers[count++] = number;
        else if (is_first && !fstat(number, &status) && S_ISCHR(status.st_mode) &&
                 major(status.st_rdev) == NVIDIA_MAJOR)
            watch(number);
    }
    return found;
}

void nvml_descriptors_after(const struct free_descriptors *before)
{
    for (size_t i = 0; i < WATCHED_DESCRIPTORS; i++)
        watch(before->numbers[i]);
}

bool nvml_descriptors_are_intact(void)
{
    UNDISTURBED();
    HOLD(&lock);
    for (size_t i = 0; i < watched_count && !has_lost_one; i++)
        has_lost_one = !descriptor_is(watched[i].number, watched[i].file);
    return !has_lost_one;
}
