#include "report/analysis/device/library.h"

#include <string.h>

#include "report/base/memory.h"
#include "report/base/size.h"
#include "report/model/user_code.h"

#define HANDLE_ADVICE "Each handle keeps memory of its own: share handles, and destroy idle ones."

/* The frameworks come last: other libraries are also linked into theirs. */
static const struct library libraries[] = {
    {.name = "NCCL",
     .paths = {"libnccl"},
     .function_prefix = "nccl",
     .usual_bytes = 2 * GIB, /* one group takes about 1.5 GiB on a node of eight GPUs */
     .advice = "Each process group has buffers of its own: make fewer groups, and destroy those "
               "that are done. A lower NCCL_MAX_NCHANNELS or NCCL_BUFFSIZE, or NCCL_NVLS_ENABLE=0, "
               "also shrinks them, at some cost in bandwidth."},
    {.name = "NVSHMEM",
     .paths = {"libnvshmem"},
     .advice = "NVSHMEM_SYMMETRIC_SIZE sets the size of its heap."},
    {.name = "cuBLAS", .paths = {"libcublas"}, .advice = HANDLE_ADVICE},
    {.name = "cuDNN", .paths = {"libcudnn"}, .advice = HANDLE_ADVICE},
    {.name = "cuSOLVER", .paths = {"libcusolver"}, .advice = HANDLE_ADVICE},
    {.name = "cuSPARSE", .paths = {"libcusparse"}, .advice = HANDLE_ADVICE},
    {.name = "cuFFT",
     .paths = {"libcufft"},
     .advice = "Each plan keeps memory. Under PyTorch, lower "
               "torch.backends.cuda.cufft_plan_cache.max_size."},
    {.name = "TensorRT",
     .paths = {"libnvinfer"},
     .advice = "Build the engine with a lower limit on its workspace."},
    {.name = "ONNX Runtime",
     .paths = {"onnxruntime"},
     .advice = "Set gpu_mem_limit in the CUDA provider's options."},
    {.name = "XLA",
     .paths = {"xla_cuda", "/jaxlib/", "/jax_plugins/", "_XLAC"},
     .preallocation_setting = "export XLA_PYTHON_CLIENT_PREALLOCATE=false"},
    {.name = "JAX", .preallocation_setting = "export XLA_PYTHON_CLIENT_PREALLOCATE=false"},
    {.name = "CuPy",
     .paths = {"/cupy/", "/cupy_backends/"},
     .advice = "Call cupy.get_default_memory_pool().free_all_blocks() when it is done, or cap the "
               "pool with CUPY_GPU_MEMORY_LIMIT, as in CUPY_GPU_MEMORY_LIMIT=25%.",
     .keeps_freed_memory = true},
    {.name = "RMM",
     .paths = {"librmm", "/rmm/"},
     .advice = "Give rmm.reinitialize() a smaller initial_pool_size and a maximum_pool_size."},
    {.name = "vLLM", .paths = {"/vllm/"}, .is_server = true},
    {.name = "SGLang", .paths = {"/sglang/", "torch_memory_saver"}, .is_server = true},
    {.name = "Numba", .paths = {"/numba/", "/numba_cuda/"}},
    {.name = "llama.cpp", .paths = {"libggml", "libllama"}},
    {.name = "TensorFlow",
     .paths = {"libtensorflow", "_pywrap_tensorflow"},
     .preallocation_setting = "export TF_FORCE_GPU_ALLOW_GROWTH=true"},
    {.name = "PyTorch", .paths = {"libc10", "libtorch"}, .takes_tensors = true},
};

/* Files whose code only carries someone else's call to the driver. */
static const char *const carriers[] = {
    "libffi", "_ctypes", "_cffi_backend", "/ctypes/", "/cuda/bindings/",
};

static bool is_carrier(const struct frame *frame)
{
    for (size_t i = 0; i < COUNT_OF(carriers); i++)
        if (strstr(frame->file, carriers[i]))
            return true;
    return !frame->file[0] || is_cuda_frame(frame);
}

static bool owns_frame(const struct library *library, const struct frame *frame)
{
    const char *prefix = library->function_prefix;
    if (prefix && !frame->is_python && strncmp(frame->function, prefix, strlen(prefix)) == 0)
        return true;
    for (size_t i = 0; i < COUNT_OF(library->paths) && library->paths[i]; i++)
        if (strstr(frame->file, library->paths[i]))
            return true;
    return false;
}

static const struct library *library_of(const struct frame *frame)
{
    for (size_t i = 0; i < COUNT_OF(libraries); i++)
        if (owns_frame(&libraries[i], frame))
            return &libraries[i];
    return NULL;
}

struct taker taker_named(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(libraries); i++)
        if (!strcmp(libraries[i].name, name))
            return (struct taker){&libraries[i], name, ""};
    return (struct taker){NULL, name, ""};
}

struct taker taker_of(const struct catalog *catalog, uint32_t stack)
{
    for (; stack; stack = stack_caller(catalog, stack)) {
        const struct frame *frame = stack_frame(catalog, stack);
        const char *slash = strrchr(frame->file, '/');
        const char *file_name = slash ? slash + 1 : frame->file;
        /* The interpreter's own frames lie between ctypes and the script that uses it. */
        bool is_interpreter = !frame->is_python && (strncmp(file_name, "python", 6) == 0 ||
                                                    strncmp(file_name, "libpython", 9) == 0);
        if (is_carrier(frame) || is_interpreter)
            continue;
        const struct library *library = library_of(frame);
        return (struct taker){library, library ? library->name : file_name, file_name};
    }
    return taker_named("unknown");
}
