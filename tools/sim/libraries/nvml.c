/* NVML, as far as PyTorch and memory monitors use it. A device's handle is its index plus one. */
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "tools/sim/machine.h"
#include "tools/sim/stub.h"

enum {
    NVML_SUCCESS = 0,
    NVML_INVALID_ARGUMENT = 2,
    NVML_NOT_SUPPORTED = 3,
    NVML_NOT_FOUND = 6,
    NVML_INSUFFICIENT_SIZE = 7,
};

#define MAX_HOLDERS 256

struct memory_v1 {
    uint64_t total, free, used;
};

struct memory_v2 {
    unsigned version;
    uint64_t total, reserved, free, used;
};

struct process_v1 {
    unsigned pid;
    uint64_t bytes;
};

struct process_v2 {
    struct process_v1 process;
    unsigned gpu_instance, compute_instance;
};

/* The part of nvmlGpuFabricInfoV_t that every version shares. */
struct fabric {
    unsigned version;
    unsigned char cluster[16];
    unsigned status, clique;
    unsigned char state;
};

int cuDriverGetVersion(int *version);

#define DESCRIBE(gpu, handle)                                                                      \
    struct gpu_description gpu;                                                                    \
    if (!vramtrace_sim_describe((int)(handle)-1, &(gpu)))                                          \
    return NVML_INVALID_ARGUMENT

#define ALSO_NAMED(name, function)                                                                 \
    extern __typeof__(function) name __attribute__((alias(#function)))

static int give_text(char *buffer, unsigned size, const char *text)
{
    return (unsigned)snprintf(buffer, size, "%s", text) < size ? NVML_SUCCESS
                                                               : NVML_INSUFFICIENT_SIZE;
}

const char *nvmlErrorString(int error)
{
    return error == NVML_SUCCESS ? "Success" : "Refused by vramtrace's simulated GPU";
}

int nvmlSystemGetDriverVersion(char *text, unsigned size)
{
    return give_text(text, size, "999.0");
}

int nvmlSystemGetCudaDriverVersion_v2(int *version)
{
    return cuDriverGetVersion(version);
}
ALSO_NAMED(nvmlSystemGetCudaDriverVersion, nvmlSystemGetCudaDriverVersion_v2);

int nvmlDeviceGetCount_v2(unsigned *count)
{
    struct gpu_description gpu;
    for (*count = 0; vramtrace_sim_describe((int)*count, &gpu);)
        ++*count;
    return NVML_SUCCESS;
}
ALSO_NAMED(nvmlDeviceGetCount, nvmlDeviceGetCount_v2);

int nvmlDeviceGetHandleByIndex_v2(unsigned index, uintptr_t *handle)
{
    *handle = (uintptr_t)index + 1;
    DESCRIBE(gpu, *handle);
    return NVML_SUCCESS;
}
ALSO_NAMED(nvmlDeviceGetHandleByIndex, nvmlDeviceGetHandleByIndex_v2);

/* Bus ids come with a domain of four or of eight digits. */
int nvmlDeviceGetHandleByUUID(const char *name, uintptr_t *handle)
{
    struct gpu_description gpu;
    const char *after_domain = strchr(name, ':');
    for (int index = 0; vramtrace_sim_describe(index, &gpu); index++) {
        if (strcasecmp(name, gpu.uuid) == 0 ||
            (after_domain && strcasecmp(after_domain, strchr(gpu.bus_id, ':')) == 0)) {
            *handle = (uintptr_t)index + 1;
            return NVML_SUCCESS;
        }
    }
    return NVML_NOT_FOUND;
}
ALSO_NAMED(nvmlDeviceGetHandleByPciBusId_v2, nvmlDeviceGetHandleByUUID);

int nvmlDeviceGetIndex(uintptr_t handle, unsigned *index)
{
    DESCRIBE(gpu, handle);
    *index = (unsigned)handle - 1;
    return NVML_SUCCESS;
}

int nvmlDeviceGetName(uintptr_t handle, char *text, unsigned size)
{
    DESCRIBE(gpu, handle);
    return give_text(text, size, gpu.profile->device_name);
}

int nvmlDeviceGetUUID(uintptr_t handle, char *text, unsigned size)
{
    DESCRIBE(gpu, handle);
    return give_text(text, size, gpu.uuid);
}

int nvmlDeviceGetCudaComputeCapability(uintptr_t handle, int *major, int *minor)
{
    DESCRIBE(gpu, handle);
    *major = gpu.profile->major;
    *minor = gpu.profile->minor;
    return NVML_SUCCESS;
}

int nvmlDeviceGetMemoryInfo(uintptr_t handle, struct memory_v1 *memory)
{
    DESCRIBE(gpu, handle);
    struct gpu_holder holders[MAX_HOLDERS];
    *memory = (struct memory_v1){.total = gpu.memory};
    for (size_t i = vramtrace_sim_holders((int)handle - 1, holders, MAX_HOLDERS); i-- > 0;)
        memory->used += holders[i].bytes;
    memory->free = memory->used < memory->total ? memory->total - memory->used : 0;
    return NVML_SUCCESS;
}

int nvmlDeviceGetMemoryInfo_v2(uintptr_t handle, struct memory_v2 *memory)
{
    struct memory_v1 plain = {0};
    int result = nvmlDeviceGetMemoryInfo(handle, &plain);
    *memory = (struct memory_v2){memory->version, plain.total, 0, plain.free, plain.used};
    return result;
}

static int list_processes(uintptr_t handle, unsigned *count, char *processes, size_t item_size)
{
    DESCRIBE(gpu, handle);
    struct gpu_holder holders[MAX_HOLDERS];
    unsigned capacity = *count;
    *count = (unsigned)vramtrace_sim_holders((int)handle - 1, holders, MAX_HOLDERS);
    if (*count > capacity)
        return NVML_INSUFFICIENT_SIZE;
    for (size_t i = 0; i < *count; i++) {
        struct process_v2 process = {{holders[i].pid, holders[i].bytes}, ~0U, ~0U};
        memcpy(processes + i * item_size, &process, item_size);
    }
    return NVML_SUCCESS;
}

int nvmlDeviceGetComputeRunningProcesses(uintptr_t handle, unsigned *count, void *processes)
{
    return list_processes(handle, count, processes, sizeof(struct process_v1));
}

int nvmlDeviceGetComputeRunningProcesses_v2(uintptr_t handle, unsigned *count, void *processes)
{
    return list_processes(handle, count, processes, sizeof(struct process_v2));
}
ALSO_NAMED(nvmlDeviceGetComputeRunningProcesses_v3, nvmlDeviceGetComputeRunningProcesses_v2);

int nvmlDeviceGetUtilizationRates(uintptr_t handle, unsigned percentages[2])
{
    DESCRIBE(gpu, handle);
    percentages[0] = percentages[1] = 0;
    return NVML_SUCCESS;
}

/* A state of 0 says that the GPU is in no fabric. */
int nvmlDeviceGetGpuFabricInfoV(uintptr_t handle, struct fabric *fabric)
{
    DESCRIBE(gpu, handle);
    *fabric = (struct fabric){.version = fabric->version};
    return NVML_SUCCESS;
}

/* XLA asks, for its model of costs: PCIe 4 with 16 lanes. */
int nvmlDeviceGetCurrPcieLinkGeneration(void *device, unsigned *generation)
{
    *generation = 4;
    return device ? NVML_SUCCESS : NVML_INVALID_ARGUMENT;
}

int nvmlDeviceGetCurrPcieLinkWidth(void *device, unsigned *lanes)
{
    *lanes = 16;
    return device ? NVML_SUCCESS : NVML_INVALID_ARGUMENT;
}

/* What a real card without the feature would answer. */
static int not_supported(void)
{
    return NVML_NOT_SUPPORTED;
}
ALSO_NAMED(nvmlDeviceGetClockInfo, not_supported);
ALSO_NAMED(nvmlDeviceGetNvLinkCapability, not_supported);
ALSO_NAMED(nvmlDeviceGetNvLinkState, not_supported);
ALSO_NAMED(nvmlDeviceGetMigMode, not_supported);
ALSO_NAMED(nvmlDeviceGetNvLinkRemoteDeviceType, not_supported);
ALSO_NAMED(nvmlDeviceGetNvLinkRemotePciInfo_v2, not_supported);
ALSO_NAMED(nvmlDeviceGetPowerUsage, not_supported);
ALSO_NAMED(nvmlDeviceGetTemperature, not_supported);

SUCCEEDS(nvmlInit)
SUCCEEDS(nvmlInit_v2)
SUCCEEDS(nvmlInitWithFlags)
SUCCEEDS(nvmlShutdown)
