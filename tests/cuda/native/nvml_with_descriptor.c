/* An NVML that talks to its device through a descriptor, and starts a thread. */
#include <fcntl.h>
#include <pthread.h>
#include <stdint.h>
#include <unistd.h>

static int device = -1;

static void *idle(void *unused)
{
    for (;;)
        pause();
    return unused;
}

int nvmlInit_v2(void)
{
    device = open("/dev/null", O_WRONLY);
    return pthread_create(&(pthread_t){0}, NULL, idle, NULL);
}

int nvmlDeviceGetHandleByUUID(const char *uuid, const char **handle)
{
    *handle = uuid;
    return 0;
}

int nvmlDeviceGetMemoryInfo(void *handle, uint64_t memory[3])
{
    memory[0] = memory[1] = memory[2] = 0;
    return !handle || write(device, "?", 1) != 1;
}

int nvmlDeviceGetComputeRunningProcesses_v3(void *handle, unsigned *count, void *processes)
{
    *count = 0;
    return !handle || !processes || write(device, "?", 1) != 1;
}
