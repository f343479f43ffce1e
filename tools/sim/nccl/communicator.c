/* Communicators, and the device memory that NCCL keeps for itself. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "tools/sim/environment.h"
#include "tools/sim/nccl/mailboxes.h"
#include "tools/sim/nccl/nccl.h"

/* docs/simulated-gpu.md gives the source. A toy device gives up no more than a share of itself. */
#define ALLOWANCE ((size_t)1484 << 20)
#define LARGEST_SHARE 16

#define NO_COLOR (-1)

/* ncclUniqueId */
struct unique_id {
    char name[128];
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct {
    int communicators;
    CUdeviceptr buffers;
} devices[SIM_MAX_GPUS];

static size_t allowance(CUdevice device)
{
    const char *chosen = getenv(SIM_ENV_NCCL);
    if (chosen && *chosen)
        return strtoull(chosen, NULL, 10);
    size_t total = 0;
    cuDeviceTotalMem(&total, device);
    return total / LARGEST_SHARE < ALLOWANCE ? total / LARGEST_SHARE : ALLOWANCE;
}

/* Like the runtime, this keeps the primary context that it has retained. */
static CUresult allocate_buffers(CUdevice device)
{
    CUcontext context;
    CUresult result = cuDevicePrimaryCtxRetain(&context, device);
    if (result != CUDA_SUCCESS || allowance(device) == 0)
        return result;
    cuCtxPushCurrent(context);
    result = cuMemAlloc(&devices[device].buffers, allowance(device));
    cuCtxPopCurrent(NULL);
    return result;
}

static bool use_device(CUdevice device)
{
    pthread_mutex_lock(&mutex);
    bool usable = devices[device].communicators > 0 || allocate_buffers(device) == CUDA_SUCCESS;
    devices[device].communicators += usable;
    pthread_mutex_unlock(&mutex);
    return usable;
}

static void leave_device(CUdevice device)
{
    pthread_mutex_lock(&mutex);
    if (--devices[device].communicators == 0 && devices[device].buffers)
        cuMemFree(devices[device].buffers);
    pthread_mutex_unlock(&mutex);
}

enum result ncclCommDestroy(struct communicator *communicator)
{
    if (communicator) {
        mailboxes_close(communicator->mailboxes);
        leave_device(communicator->device);
    }
    free(communicator);
    return NCCL_SUCCESS;
}

/* Another thread may still be inside a call, so the communicator itself stays. */
enum result ncclCommAbort(struct communicator *communicator)
{
    if (communicator)
        leave_device(communicator->device);
    return NCCL_SUCCESS;
}

static enum result join(struct communicator **joined, const struct unique_id *id, int rank,
                        int size, CUdevice device)
{
    if (rank < 0 || rank >= size || device < 0 || device >= SIM_MAX_GPUS)
        return NCCL_INVALID_ARGUMENT;
    struct communicator *communicator = malloc(sizeof(*communicator));
    if (!communicator || !use_device(device)) {
        free(communicator);
        return communicator ? NCCL_CUDA_ERROR : NCCL_SYSTEM_ERROR;
    }
    *communicator = (struct communicator){.rank = rank, .size = size, .device = device};
    if (id && !getenv(SIM_ENV_ALONE)) {
        char name[sizeof(id->name)] = {0};
        memcpy(name, id->name, sizeof(name) - 1);
        communicator->mailboxes = mailboxes_open(name, rank, size);
        if (!communicator->mailboxes) {
            ncclCommDestroy(communicator);
            return NCCL_SYSTEM_ERROR;
        }
    }
    *joined = communicator;
    return NCCL_SUCCESS;
}

enum result ncclGetUniqueId(struct unique_id *id)
{
    static atomic_uint made;
    *id = (struct unique_id){0};
    snprintf(id->name, sizeof(id->name), "%d-%ld-%u", getpid(), (long)time(NULL), made++);
    return NCCL_SUCCESS;
}

enum result ncclCommInitRankScalable(struct communicator **communicator, int size, int rank,
                                     int id_count, const struct unique_id *ids)
{
    CUdevice device = 0;
    cuCtxGetDevice(&device);
    return id_count > 0 ? join(communicator, ids, rank, size, device) : NCCL_INVALID_ARGUMENT;
}

enum result ncclCommInitRank(struct communicator **communicator, int size, struct unique_id id,
                             int rank)
{
    return ncclCommInitRankScalable(communicator, size, rank, 1, &id);
}
extern __typeof__(ncclCommInitRank) ncclCommInitRankConfig
    __attribute__((alias("ncclCommInitRank")));

enum result ncclCommInitAll(struct communicator **communicators, int size, const int *device_list)
{
    struct unique_id id;
    enum result result = ncclGetUniqueId(&id);
    for (int rank = 0; rank < size && result == NCCL_SUCCESS; rank++)
        result =
            join(&communicators[rank], &id, rank, size, device_list ? device_list[rank] : rank);
    return result;
}

/* PyTorch gives the rank in the new group as the key. */
static enum result split_alone(const struct communicator *parent, int color, int key,
                               struct communicator **child)
{
    int size = *vramtrace_sim_group_size() ?: parent->size;
    *child = NULL;
    return color == NO_COLOR
               ? NCCL_SUCCESS
               : join(child, NULL, key >= 0 && key < size ? key : 0, size, parent->device);
}

/* The new communicator takes the id of its member with the lowest old rank. */
enum result ncclCommSplit(struct communicator *parent, int color, int key,
                          struct communicator **child)
{
    if (!parent->mailboxes)
        return split_alone(parent, color, key, child);
    struct choice {
        int color, key;
        struct unique_id id;
    } own = {.color = color, .key = key}, *all = calloc((size_t)parent->size, sizeof(*all));
    if (!all)
        return NCCL_SYSTEM_ERROR;
    ncclGetUniqueId(&own.id);
    enum result result =
        ncclAllGather(&own, all, sizeof(own), NCCL_BYTES, parent, NULL) ?: finish_queued_calls();
    int rank = 0, size = 0;
    for (int other = 0; other < parent->size; other++) {
        if (all[other].color != color)
            continue;
        if (size++ == 0)
            own.id = all[other].id;
        rank += all[other].key < key || (all[other].key == key && other < parent->rank);
    }
    free(all);
    *child = NULL;
    return result || color == NO_COLOR ? result : join(child, &own.id, rank, size, parent->device);
}

enum result ncclCommCount(const struct communicator *communicator, int *size)
{
    *size = communicator->size;
    return NCCL_SUCCESS;
}

enum result ncclCommUserRank(const struct communicator *communicator, int *rank)
{
    *rank = communicator->rank;
    return NCCL_SUCCESS;
}

enum result ncclCommCuDevice(const struct communicator *communicator, int *device)
{
    *device = communicator->device;
    return NCCL_SUCCESS;
}

enum result ncclCommGetAsyncError(const struct communicator *communicator, enum result *error)
{
    (void)communicator;
    *error = NCCL_SUCCESS;
    return NCCL_SUCCESS;
}

enum result ncclCommRegister(const struct communicator *communicator, void *buffer, size_t size,
                             void **handle)
{
    (void)communicator, (void)size;
    *handle = buffer;
    return NCCL_SUCCESS;
}

enum result ncclRedOpCreatePreMulSum(int *reduction)
{
    *reduction = 0; /* a plain sum */
    return NCCL_SUCCESS;
}

enum result ncclMemAlloc(CUdeviceptr *address, size_t size)
{
    return cuMemAlloc(address, size) == CUDA_SUCCESS ? NCCL_SUCCESS : NCCL_CUDA_ERROR;
}

enum result ncclMemFree(CUdeviceptr address)
{
    return cuMemFree(address) == CUDA_SUCCESS ? NCCL_SUCCESS : NCCL_CUDA_ERROR;
}

const char *ncclGetLastError(void)
{
    return "This is vramtrace's simulated NCCL. A CUDA error here means that the GPU is out of "
           "memory, and a remote error that another rank has ended or never made this call.";
}
