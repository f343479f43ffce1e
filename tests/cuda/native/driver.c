/* A strict little CUDA driver, for what the simulated GPU has no use for: every kind of memory,
 * every ABI of a name, and the rules of graph capture. It hands out addresses with nothing behind
 * them, and gives a freed one to the very next caller. It is NVML too.
 *
 * Each of its two devices has 1 GiB, and a context takes 100 MiB. */
#include "driver.h"

#include <errno.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MIB (UINT64_C(1) << 20)
#define TOTAL (1024 * MIB)
#define CONTEXT_BYTES (100 * MIB)
#define FIRST_ADDRESS (UINT64_C(1) << 40)
#define BLOCKS 1024
#define HOST (-1)

struct context {
    int device, references;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct block {
    uint64_t bytes;
    int device;
    struct context *owner;
} blocks[BLOCKS];
static struct context primaries[2] = {{.device = 0}, {.device = 1}};
static _Thread_local struct context *stack[8];
static _Thread_local int depth;
static _Thread_local int capture_mode;
static void *captured_stream;
static int capture_is_spoiled;

void (*driver_on_alloc)(void);

static uint64_t setting(const char *name)
{
    const char *text = getenv(name);
    return text ? strtoull(text, NULL, 10) : 0;
}

static uint64_t own_bytes(int device)
{
    uint64_t bytes = 0;
    for (int i = 0; i < BLOCKS; i++)
        bytes += blocks[i].device == device ? blocks[i].bytes : 0;
    return bytes;
}

static uint64_t free_bytes(int device)
{
    return TOTAL - own_bytes(device) - setting("DRIVER_OTHER_PROCESS");
}

int driver_take(uint64_t *address, uint64_t bytes, int device, struct context *owner)
{
    int result = OUT_OF_MEMORY;
    pthread_mutex_lock(&lock);
    for (int i = 0; i < BLOCKS && result; i++) {
        if (blocks[i].bytes)
            continue;
        if (device != HOST && bytes > free_bytes(device))
            break;
        blocks[i] = (struct block){bytes, device, owner};
        *address = FIRST_ADDRESS + (uint64_t)i * TOTAL;
        result = SUCCESS;
    }
    pthread_mutex_unlock(&lock);
    return result;
}

static struct block *block_at(uint64_t address)
{
    uint64_t index = (address - FIRST_ADDRESS) / TOTAL;
    return index < BLOCKS ? &blocks[index] : NULL;
}

int driver_give(uint64_t address)
{
    struct block *block = block_at(address);
    if (!block)
        return address ? INVALID_VALUE : SUCCESS;
    pthread_mutex_lock(&lock);
    block->bytes = 0;
    pthread_mutex_unlock(&lock);
    sched_yield(); /* lets another thread take the address before this call returns */
    return SUCCESS;
}

int driver_take_here(uint64_t *address, uint64_t bytes, int is_host)
{
    struct context *context = stack[depth];
    if (!context)
        return INVALID_CONTEXT;
    return driver_take(address, bytes, is_host ? HOST : context->device, context);
}

/* Contexts */

static int start_context(struct context *context, struct context **out)
{
    uint64_t address;
    if (!context->references && driver_take(&address, CONTEXT_BYTES, context->device, context))
        return OUT_OF_MEMORY;
    context->references++;
    *out = context;
    return SUCCESS;
}

int cuCtxDestroy_v2(struct context *context)
{
    for (int i = 0; i < BLOCKS; i++)
        if (blocks[i].owner == context)
            blocks[i].bytes = 0;
    context->references = 0;
    return SUCCESS;
}

int cuDevicePrimaryCtxRetain(struct context **out, int device)
{
    return start_context(&primaries[device], out);
}

int cuDevicePrimaryCtxReset_v2(int device)
{
    return cuCtxDestroy_v2(&primaries[device]);
}

int cuDevicePrimaryCtxRelease_v2(int device)
{
    return --primaries[device].references ? SUCCESS : cuCtxDestroy_v2(&primaries[device]);
}

int cuDevicePrimaryCtxGetState(int device, unsigned *flags, int *is_active)
{
    *flags = 0;
    *is_active = primaries[device].references > 0;
    return SUCCESS;
}

int cuCtxCreate_v2(struct context **out, unsigned flags, int device)
{
    struct context *context = stack[++depth] = calloc(1, sizeof(*context));
    context->device = device;
    return start_context(context, out);
}

int cuCtxCreate_v3(struct context **out, void *affinities, int count, unsigned flags, int device)
{
    return cuCtxCreate_v2(out, flags, device);
}

int cuCtxCreate_v4(struct context **out, void *parameters, unsigned flags, int device)
{
    return cuCtxCreate_v2(out, flags, device);
}

int cuCtxSetCurrent(struct context *context)
{
    stack[depth] = context;
    return SUCCESS;
}

int cuCtxPushCurrent_v2(struct context *context)
{
    stack[++depth] = context;
    return SUCCESS;
}

int cuCtxPopCurrent_v2(struct context **out)
{
    *out = stack[depth--];
    return SUCCESS;
}

int cuCtxGetCurrent(struct context **out)
{
    *out = stack[depth];
    return SUCCESS;
}

int cuCtxGetDevice(int *device)
{
    if (!stack[depth])
        return INVALID_CONTEXT;
    *device = stack[depth]->device;
    return SUCCESS;
}

/* Graph capture, always in the global mode */

int cuStreamBeginCapture_v2(void *stream, int mode)
{
    captured_stream = stream;
    capture_is_spoiled = 0;
    return SUCCESS;
}

int cuStreamEndCapture(void *stream, void **graph)
{
    captured_stream = NULL;
    *graph = NULL;
    return capture_is_spoiled ? CAPTURE_INVALIDATED : SUCCESS;
}

int cuStreamIsCapturing(void *stream, int *status)
{
    *status = stream && stream == captured_stream;
    return SUCCESS;
}

int cuThreadExchangeStreamCaptureMode(int *mode)
{
    int previous = capture_mode;
    capture_mode = *mode;
    *mode = previous;
    return SUCCESS;
}

static int unsafe_call(void)
{
    if (!captured_stream || capture_mode == RELAXED)
        return SUCCESS;
    capture_is_spoiled = 1;
    return CAPTURE_UNSUPPORTED;
}

/* Linear memory and questions */

int cuMemAlloc_v2(uint64_t *address, size_t bytes)
{
    if (driver_on_alloc)
        driver_on_alloc();
    return unsafe_call() ?: driver_take_here(address, bytes, 0);
}

int cuMemFree_v2(uint64_t address)
{
    return unsafe_call() ?: driver_give(address);
}

int cuMemGetInfo_v2(size_t *free_now, size_t *total)
{
    errno = ENOTTY; /* as an ioctl might */
    if (!stack[depth]) {
        fputs("driver: cuMemGetInfo with no context\n", stderr);
        abort();
    }
    pthread_mutex_lock(&lock);
    *free_now = free_bytes(stack[depth]->device);
    pthread_mutex_unlock(&lock);
    *total = TOTAL;
    return unsafe_call();
}

int cuPointerGetAttribute(int *value, int attribute, uint64_t address)
{
    int device = block_at(address)->device;
    *value = attribute == MEMORY_TYPE ? (device == HOST ? 1 : 2) : device;
    return SUCCESS;
}

int cuInit(unsigned flags)
{
    return SUCCESS;
}

int cuDriverGetVersion(int *version)
{
    *version = 13020;
    return SUCCESS;
}

int cuDeviceGetCount(int *count)
{
    *count = 2;
    return SUCCESS;
}

int cuDeviceGetAttribute(int *value, int attribute, int device)
{
    /* DRIVER_ATTRIBUTE names one that is set. */
    bool is_version = attribute == COMPUTE_MAJOR || attribute == COMPUTE_MINOR;
    *value = is_version ? 8 : (uint64_t)attribute == setting("DRIVER_ATTRIBUTE");
    return SUCCESS;
}

int cuDeviceGetName(char *name, int size, int device)
{
    snprintf(name, (size_t)size, "%s", getenv("DRIVER_NAME") ?: "Strict GPU");
    return SUCCESS;
}

int cuDeviceTotalMem_v2(size_t *bytes, int device)
{
    *bytes = TOTAL;
    return SUCCESS;
}

int cuDeviceGetUuid_v2(unsigned char *uuid, int device)
{
    for (int i = 0; i < 16; i++)
        uuid[i] = (unsigned char)(i < 15 ? 0xf0 + i : device);
    return SUCCESS;
}

/* NVML. A device's handle is its primary context. */

int nvmlInit_v2(void)
{
    return SUCCESS;
}

int nvmlDeviceGetHandleByUUID(const char *uuid, struct context **handle)
{
    if (strncmp(uuid, setting("DRIVER_MIG") ? "MIG-" : "GPU-", 4) != 0)
        return NVML_NOT_FOUND;
    *handle = &primaries[uuid[strlen(uuid) - 1] == '1'];
    return SUCCESS;
}

int nvmlDeviceGetMemoryInfo(struct context *handle, uint64_t memory[3])
{
    memory[0] = TOTAL;
    memory[1] = free_bytes(handle->device);
    memory[2] = TOTAL - memory[1];
    return SUCCESS;
}

int nvmlDeviceGetComputeRunningProcesses_v3(struct context *handle, unsigned *count,
                                            uint64_t process[3])
{
    /* In a PID namespace, NVML lists the host's number for a process. */
    process[0] = (uint64_t)getpid() + setting("DRIVER_PID_NAMESPACE");
    process[1] = own_bytes(handle->device);
    *count = process[1] > 0;
    return SUCCESS;
}
