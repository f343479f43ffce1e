/* XLA refuses a library that is older than the one it was built with, so these are the last. */
#include <stddef.h>

#define LAST_MINOR 99
#define CUDNN_MAJOR 9
#define CUDA_MAJOR 12

/* By libraryPropertyType: major, minor, patch. */
#define HAS_VERSION(name, major)                                                                   \
    int name(int property, int *value)                                                             \
    {                                                                                              \
        *value = property == 0 ? (major) : property == 1 ? LAST_MINOR : 0;                         \
        return 0;                                                                                  \
    }

HAS_VERSION(cudnnGetProperty, CUDNN_MAJOR)
HAS_VERSION(cublasGetProperty, CUDA_MAJOR)
HAS_VERSION(cublasLtGetProperty, CUDA_MAJOR)

size_t cudnnGetVersion(void)
{
    return CUDNN_MAJOR * 10000 + LAST_MINOR * 100;
}

size_t cublasLtGetVersion(void)
{
    return CUDA_MAJOR * 10000 + LAST_MINOR * 100;
}

int cublasGetVersion_v2(void *handle, int *version)
{
    (void)handle;
    *version = (int)cublasLtGetVersion();
    return 0;
}

size_t cudnnGetCudartVersion(void)
{
    return (size_t)CUDA_MAJOR * 1000;
}
