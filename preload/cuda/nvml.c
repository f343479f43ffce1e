#include "preload/cuda/nvml.h"

#include <dlfcn.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "preload/cuda/nvml_descriptors.h"

#define NVML_SUCCESS 0
#define NVML_NOT_AVAILABLE UINT64_MAX
#define MAX_PROCESSES 256

/* nvmlMemory_t and nvmlProcessInfo_v2_t. Not every toolkit or wheel ships nvml.h. */
struct nvml_memory {
    uint64_t total, free, used;
};

struct nvml_process {
    unsigned pid;
    uint64_t used;
    unsigned gpu_instance, compute_instance;
};

struct nvml_device {
    void *handle;
    int (*memory)(void *handle, struct nvml_memory *memory);
    int (*processes)(void *handle, unsigned *count, struct nvml_process *processes);
};

/* The library counts its users, so our start, which we never end, does not disturb the program's.
 * Each device loads it for itself: a thread that waited here for another might hold the loader's
 * lock, which the other needs. */
static struct nvml_device *find_device(const char *uuid)
{
    struct nvml_device *device = NULL;
    void *library = dlopen("libnvidia-ml.so.1", RTLD_LAZY | RTLD_LOCAL);
    if (library) {
        int (*start)(void) = dlsym(library, "nvmlInit_v2");
        int (*by_uuid)(const char *, void **) = dlsym(library, "nvmlDeviceGetHandleByUUID");
        struct nvml_device found = {
            .memory = dlsym(library, "nvmlDeviceGetMemoryInfo"),
            .processes = dlsym(library, "nvmlDeviceGetComputeRunningProcesses_v3"),
        };
        if (start && by_uuid && found.memory && start() == NVML_SUCCESS &&
            by_uuid(uuid, &found.handle) == NVML_SUCCESS && (device = malloc(sizeof(*device))))
            *device = found;
    }
    dlerror();
    return device;
}

/* The first questions may open descriptors too. A thread that the library starts inherits the
 * mask, and so takes none of the program's signals. */
struct nvml_device *nvml_open(const char *uuid)
{
    const char *setting = getenv("VRAMTRACE_NVML");
    if ((setting && strcmp(setting, "0") == 0) || !nvml_descriptors_are_intact())
        return NULL;
    sigset_t all;
    sigset_t signals;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &signals);
    struct free_descriptors before = nvml_descriptors_before();
    struct nvml_device *device = find_device(uuid);
    nvml_free_memory(device, &(uint64_t){0});
    nvml_process_memory(device);
    nvml_descriptors_after(&before);
    pthread_sigmask(SIG_SETMASK, &signals, NULL);
    return device;
}

bool nvml_free_memory(struct nvml_device *device, uint64_t *bytes)
{
    struct nvml_memory memory;
    if (!device || !nvml_descriptors_are_intact() ||
        device->memory(device->handle, &memory) != NVML_SUCCESS)
        return false;
    *bytes = memory.free;
    return true;
}

uint64_t nvml_process_memory(struct nvml_device *device)
{
    if (!device || !device->processes || !nvml_descriptors_are_intact())
        return 0;
    /* Twice the room: the first drivers of series 535 wrote larger entries than they declared. */
    struct nvml_process *processes = calloc(MAX_PROCESSES, 2 * sizeof(*processes));
    unsigned count = MAX_PROCESSES, pid = (unsigned)getpid();
    uint64_t used = 0;
    if (processes && device->processes(device->handle, &count, processes) == NVML_SUCCESS)
        for (unsigned i = 0; i < count && i < MAX_PROCESSES; i++)
            if (processes[i].pid == pid && processes[i].used != NVML_NOT_AVAILABLE)
                used = processes[i].used;
    free(processes);
    return used;
}
