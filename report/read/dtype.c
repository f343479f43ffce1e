#include "report/read/dtype.h"

const struct dtype_row dtype_rows[DTYPE_COUNT] = {
    [DTYPE_UNKNOWN] = {"unknown", 0, false},
    [DTYPE_BOOL] = {"bool", 1, false},
    [DTYPE_UINT8] = {"uint8", 1, false},
    [DTYPE_INT8] = {"int8", 1, false},
    [DTYPE_UINT16] = {"uint16", 2, false},
    [DTYPE_INT16] = {"int16", 2, false},
    [DTYPE_UINT32] = {"uint32", 4, false},
    [DTYPE_INT32] = {"int32", 4, false},
    [DTYPE_UINT64] = {"uint64", 8, false},
    [DTYPE_INT64] = {"int64", 8, false},
    [DTYPE_FP8] = {"fp8", 1, true},
    [DTYPE_FP16] = {"fp16", 2, true},
    [DTYPE_BF16] = {"bf16", 2, true},
    [DTYPE_FP32] = {"fp32", 4, true},
    [DTYPE_FP64] = {"fp64", 8, true},
    [DTYPE_COMPLEX32] = {"complex32", 4, true},
    [DTYPE_COMPLEX64] = {"complex64", 8, true},
    [DTYPE_COMPLEX128] = {"complex128", 16, true},
};

const char *dtype_name(enum dtype dtype)
{
    return dtype_rows[dtype].name;
}
