/* What TensorFlow and XLA call of cuDNN and cuBLAS, and PyTorch does not or gets from NVIDIA's. */
#include <string.h>

#include "tools/sim/stub.h"

const char *cudnnGetErrorString(int status)
{
    return status ? "not supported on the simulated GPU" : "CUDNN_STATUS_SUCCESS";
}

void cudnnGetLastErrorString(char *text, unsigned long size)
{
    if (size)
        *text = '\0';
}

const char *cublasGetStatusString(int status)
{
    return status ? "not supported on the simulated GPU" : "CUBLAS_STATUS_SUCCESS";
}

/* Zeros say that all is in fp32, with scalars on the host, which is a product that XLA has. */
int cublasLtMatmulDescGetAttribute(void *descriptor, int name, void *value, size_t size,
                                   size_t *written)
{
    (void)descriptor, (void)name;
    memset(value, 0, size);
    if (written)
        *written = size;
    return 0;
}

int cublasLtMatrixLayoutGetAttribute(void *layout, int name, void *value, size_t size,
                                     size_t *written)
{
    return cublasLtMatmulDescGetAttribute(layout, name, value, size, written);
}

int cublasGetStream_v2(void *handle, void **stream)
{
    (void)handle;
    *stream = NULL;
    return 0;
}

MAKES_HANDLE(cudnnCreateLRNDescriptor)

SUCCEEDS(cudnnActivationForward)
SUCCEEDS(cudnnAdvVersionCheck)
SUCCEEDS(cudnnBatchNormalizationBackward)
SUCCEEDS(cudnnBatchNormalizationForwardTraining)
SUCCEEDS(cudnnCnnVersionCheck)
SUCCEEDS(cudnnDestroyLRNDescriptor)
SUCCEEDS(cudnnGraphVersionCheck)
SUCCEEDS(cudnnLRNCrossChannelBackward)
SUCCEEDS(cudnnLRNCrossChannelForward)
SUCCEEDS(cudnnOpsVersionCheck)
SUCCEEDS(cudnnPoolingBackward)
SUCCEEDS(cudnnSetLRNDescriptor)
SUCCEEDS(cudnnSetPoolingNdDescriptor)
SUCCEEDS(cudnnSetTensor4dDescriptor)
SUCCEEDS(cudnnSetTensorNdDescriptorEx)
SUCCEEDS(cudnnTransformTensor)

SUCCEEDS(cublasDgeam)
SUCCEEDS(cublasSgeam)
SUCCEEDS(cublasDscal_v2)
SUCCEEDS(cublasSscal_v2)
SUCCEEDS(cublasSaxpy_v2)
SUCCEEDS(cublasScopy_v2)
