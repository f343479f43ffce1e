/*
 * cuDNN's convolutions and normalisations. Which algorithm cuDNN would pick, and how much workspace
 * that needs, is known only to cuDNN on a real GPU: here every workspace is empty.
 */
#include <stdatomic.h>

#include "tools/sim/libraries/ignored.h"
#include "tools/sim/services.h"
#include "tools/sim/stub.h"
#include "tools/sim/xla/caller.h"

#define CUDNN_STATUS_NOT_SUPPORTED 3000

/* cudnnConvolutionFwdAlgoPerf_t and its two twins for the backward pass */
struct algorithm {
    int algorithm;
    int status;
    float time;
    size_t workspace_size;
    int deterministic;
    int math_type;
    int reserved[3];
};

#define NEEDS_NO_SPACE(name, leading)                                                              \
    int name(leading, size_t *size)                                                                \
    {                                                                                              \
        *size = 0;                                                                                 \
        return 0;                                                                                  \
    }

#define OFFERS_ONE_ALGORITHM(name, leading)                                                        \
    int name(leading, int requested, int *returned, struct algorithm *algorithms)                  \
    {                                                                                              \
        *returned = requested > 0;                                                                 \
        if (*returned)                                                                             \
            *algorithms = (struct algorithm){.algorithm = 1, .deterministic = 1};                  \
        return 0;                                                                                  \
    }

NEEDS_NO_SPACE(cudnnDropoutGetStatesSize, IGNORED_1)
NEEDS_NO_SPACE(cudnnGetBatchNormalizationBackwardExWorkspaceSize, IGNORED_10)
NEEDS_NO_SPACE(cudnnGetBatchNormalizationForwardTrainingExWorkspaceSize, IGNORED_8)
NEEDS_NO_SPACE(cudnnGetBatchNormalizationTrainingExReserveSpaceSize, IGNORED_5)
NEEDS_NO_SPACE(cudnnGetConvolutionBackwardDataWorkspaceSize, IGNORED_6)
NEEDS_NO_SPACE(cudnnGetConvolutionBackwardFilterWorkspaceSize, IGNORED_6)
NEEDS_NO_SPACE(cudnnGetConvolutionForwardWorkspaceSize, IGNORED_6)
NEEDS_NO_SPACE(cudnnGetCTCLossWorkspaceSize, IGNORED_8)
NEEDS_NO_SPACE(cudnnGetCTCLossWorkspaceSize_v8, IGNORED_5)

OFFERS_ONE_ALGORITHM(cudnnFindConvolutionBackwardDataAlgorithmEx, IGNORED_8)
OFFERS_ONE_ALGORITHM(cudnnFindConvolutionBackwardFilterAlgorithmEx, IGNORED_8)
OFFERS_ONE_ALGORITHM(cudnnFindConvolutionForwardAlgorithmEx, IGNORED_8)
OFFERS_ONE_ALGORITHM(cudnnGetConvolutionBackwardDataAlgorithm_v7, IGNORED_5)
OFFERS_ONE_ALGORITHM(cudnnGetConvolutionBackwardFilterAlgorithm_v7, IGNORED_5)
OFFERS_ONE_ALGORITHM(cudnnGetConvolutionForwardAlgorithm_v7, IGNORED_5)

int cudnnCreateConvolutionDescriptor(void **descriptor)
{
    static atomic_flag said = ATOMIC_FLAG_INIT;
    if (!atomic_flag_test_and_set(&said))
        vramtrace_sim_note("cuDNN's workspaces are not simulated, so a real GPU may need more "
                           "memory during a convolution.");
    *descriptor = &said;
    return 0;
}

/* The way into cuDNN's graph API, which its attention uses. XLA has no other, and tools/sim/xla
 * gives it the rest. */
int cudnnBackendCreateDescriptor(int type, void **descriptor)
{
    static char nothing;
    (void)type;
    *descriptor = &nothing;
    if (is_xla_code(__builtin_return_address(0)))
        return 0;
    vramtrace_sim_missing("cudnnBackendCreateDescriptor (cuDNN's graph API and attention)");
    return CUDNN_STATUS_NOT_SUPPORTED;
}

MAKES_HANDLE(cudnnCreate)
MAKES_HANDLE(cudnnCreateActivationDescriptor)
MAKES_HANDLE(cudnnCreateCTCLossDescriptor)
MAKES_HANDLE(cudnnCreateDropoutDescriptor)
MAKES_HANDLE(cudnnCreateFilterDescriptor)
MAKES_HANDLE(cudnnCreatePoolingDescriptor)
MAKES_HANDLE(cudnnCreateSpatialTransformerDescriptor)

SUCCEEDS(cudnnBatchNormalizationBackwardEx)
SUCCEEDS(cudnnBatchNormalizationForwardInference)
SUCCEEDS(cudnnBatchNormalizationForwardTrainingEx)
SUCCEEDS(cudnnCTCLoss)
SUCCEEDS(cudnnCTCLoss_v8)
SUCCEEDS(cudnnConvolutionBackwardData)
SUCCEEDS(cudnnConvolutionBackwardFilter)
SUCCEEDS(cudnnConvolutionBiasActivationForward)
SUCCEEDS(cudnnConvolutionForward)
SUCCEEDS(cudnnDestroy)
SUCCEEDS(cudnnDestroyActivationDescriptor)
SUCCEEDS(cudnnDestroyCTCLossDescriptor)
SUCCEEDS(cudnnDestroyConvolutionDescriptor)
SUCCEEDS(cudnnDestroyDropoutDescriptor)
SUCCEEDS(cudnnDestroyFilterDescriptor)
SUCCEEDS(cudnnDestroyPoolingDescriptor)
SUCCEEDS(cudnnDestroySpatialTransformerDescriptor)
SUCCEEDS(cudnnPoolingForward)
SUCCEEDS(cudnnRestoreDropoutDescriptor)
SUCCEEDS(cudnnSetActivationDescriptor)
SUCCEEDS(cudnnSetCTCLossDescriptorEx)
SUCCEEDS(cudnnSetCTCLossDescriptor_v9)
SUCCEEDS(cudnnSetConvolutionGroupCount)
SUCCEEDS(cudnnSetConvolutionMathType)
SUCCEEDS(cudnnSetConvolutionNdDescriptor)
SUCCEEDS(cudnnSetDropoutDescriptor)
SUCCEEDS(cudnnSetFilterNdDescriptor)
SUCCEEDS(cudnnSetPooling2dDescriptor)
SUCCEEDS(cudnnSetSpatialTransformerNdDescriptor)
SUCCEEDS(cudnnSetStream)
SUCCEEDS(cudnnSetTensorNdDescriptor)
SUCCEEDS(cudnnSpatialTfGridGeneratorBackward)
SUCCEEDS(cudnnSpatialTfGridGeneratorForward)
SUCCEEDS(cudnnSpatialTfSamplerBackward)
SUCCEEDS(cudnnSpatialTfSamplerForward)
