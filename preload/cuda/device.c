#include "preload/cuda/device.h"

#include <stdio.h>
#include <string.h>
#include <time.h>

#include "preload/cuda/driver.h"
#include "preload/cuda/nvml.h"
#include "preload/cuda/virtual.h"
#include "preload/doubts.h"
#include "preload/symbols.h"

/* Threads share these without a lock: at worst one measures once too often, or without NVML. */
static struct device {
    bool is_described, has_context;
    struct nvml_device *nvml;
    uint64_t allocations;
    time_t last_reading;
} devices[MAX_DEVICES];

#define LOAD(field) __atomic_load_n(&(field), __ATOMIC_ACQUIRE)
#define EXCHANGE(field, value) __atomic_exchange_n(&(field), value, __ATOMIC_ACQ_REL)

static void describe_driver(void)
{
    const char *(*simulated_gpu)(void) = symbol_next("vramtrace_simulated_gpu");
    const char *profile = simulated_gpu ? simulated_gpu() : NULL;
    if (profile)
        record_fact(TRACE_FACT_SIMULATED_GPU, profile);
    void (*on_doubt)(doubt_listener *) = symbol_next("vramtrace_sim_on_doubt");
    if (on_doubt)
        on_doubt(record_doubt);
    int version;
    if (DRIVER(cuDriverGetVersion, &version) == CUDA_SUCCESS) {
        char text[32];
        snprintf(text, sizeof(text), "%d.%d", version / 1000, version % 1000 / 10);
        record_fact(TRACE_FACT_DRIVER, text);
    }
}

/* 0 where the driver does not know it. */
static int attribute(CUdevice_attribute which, int device)
{
    int value;
    return DRIVER(cuDeviceGetAttribute, &value, which, device) == CUDA_SUCCESS ? value : 0;
}

/* DGX Spark and Jetson have no memory but the host's. A GH200's own is a NUMA node. */
static bool has_system_memory(int device)
{
    return attribute(CU_DEVICE_ATTRIBUTE_INTEGRATED, device) ||
           attribute(CU_DEVICE_ATTRIBUTE_NUMA_CONFIG, device) == CU_DEVICE_NUMA_CONFIG_NUMA_NODE;
}

/* Finds the device's UUID, and by that its handle in NVML. The driver does not say whether the UUID
 * is a MIG instance's. The name suggests it ("... MIG 1g.10gb"), and NVML has the last word. */
static bool identify(int device, const char *name, char uuid[UUID_TEXT_SIZE])
{
    bool seems_mig = strstr(name, " MIG ");
    char other[UUID_TEXT_SIZE];
    if (!driver_uuid(device, seems_mig, uuid))
        return false;
    struct nvml_device *nvml = nvml_open(uuid);
    if (!nvml && driver_uuid(device, !seems_mig, other) && (nvml = nvml_open(other)))
        memcpy(uuid, other, sizeof(other));
    __atomic_store_n(&devices[device].nvml, nvml, __ATOMIC_RELEASE);
    return true;
}

static void describe(int device)
{
    if (LOAD(devices[device].is_described) || EXCHANGE(devices[device].is_described, true))
        return;
    describe_driver();
    struct device_description description = {0};
    char name[256] = "", uuid[UUID_TEXT_SIZE];
    size_t total_bytes;
    if (DRIVER(cuDeviceGetName, name, sizeof(name) - 1, device) == CUDA_SUCCESS)
        description.name = name;
    if (DRIVER(cuDeviceTotalMem_v2, &total_bytes, device) == CUDA_SUCCESS)
        description.total_bytes = total_bytes;
    description.compute_major = attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device);
    description.compute_minor = attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device);
    description.is_system_memory = has_system_memory(device);
    if (identify(device, name, uuid))
        description.uuid = uuid;
    record_device(device, &description);
}

struct device_reading device_read(int device, CUcontext context)
{
    struct device_reading reading = {0};
    if (!device_is_tracked(device))
        return reading;
    describe(device);
    struct nvml_device *nvml = LOAD(devices[device].nvml);
    reading.is_known = (context && driver_free_memory(context, &reading.free_bytes)) ||
                       nvml_free_memory(nvml, &reading.free_bytes);
    reading.process_bytes = nvml_process_memory(nvml);
    return reading;
}

static void record_reading(int device, uint64_t returning)
{
    struct current current = driver_current();
    struct device_reading reading =
        device_read(device, current.device == device ? current.context : NULL);
    uint64_t own = reading.process_bytes > returning ? reading.process_bytes - returning : 0;
    if (reading.is_known)
        record_device_memory(device, reading.free_bytes + returning, own);
}

/* A reading can cost milliseconds. So they come at the 1st, 2nd, 4th, 8th... allocation, which
 * follows a job's warm-up, and otherwise at most once a second. */
static bool reading_is_due(struct device *device)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    uint64_t count = __atomic_add_fetch(&device->allocations, 1, __ATOMIC_RELAXED);
    bool is_new_second = EXCHANGE(device->last_reading, now.tv_sec) != now.tv_sec;
    return is_new_second || (count & (count - 1)) == 0;
}

void device_allocated(const struct cuda_memory *memory)
{
    if (!device_is_tracked(memory->device)) {
        record_cuda_alloc(memory);
        return;
    }
    struct device *device = &devices[memory->device];
    describe(memory->device);
    /* A context that was made where no hook could see it. */
    if (memory->context && !EXCHANGE(device->has_context, true))
        record_context_create(memory->device, 0);
    record_cuda_alloc(memory);
    /* A graph's memory is not there yet, and its capture is no time for questions. */
    if (memory->kind != TRACE_MEMORY_GRAPH && memory->kind != TRACE_MEMORY_PINNED_HOST &&
        virtual_bytes_awaiting_map(memory->device) == 0 && reading_is_due(device))
        record_reading(memory->device, 0);
}

void device_refused(const struct cuda_memory *memory, uint64_t returning)
{
    record_reading(memory->device, returning);
    record_cuda_refused(memory);
}

/* The process's own figure is immune to other ranks that start on the device at the same time. */
static uint64_t memory_taken(struct device_reading before, struct device_reading after,
                             bool is_first)
{
    if (after.process_bytes > before.process_bytes && (before.process_bytes || is_first))
        return after.process_bytes - before.process_bytes;
    if (before.is_known && after.is_known && before.free_bytes > after.free_bytes)
        return before.free_bytes - after.free_bytes;
    return 0;
}

void device_context_created(int device, CUcontext context, struct device_reading before)
{
    struct device_reading after = device_read(device, context);
    bool is_first = device_is_tracked(device) && !EXCHANGE(devices[device].has_context, true);
    record_context_create(device, memory_taken(before, after, is_first));
    if (after.is_known)
        record_device_memory(device, after.free_bytes, after.process_bytes);
}
