// Functions that some supported versions of cuda.h rename or lack, declared under their exported names.
#pragma once

#include <cuda.h>

#undef cuGetProcAddress
#undef cuEventElapsedTime

struct CUgreenCtx_st;

extern "C" {
CUresult cuGetProcAddress(const char* symbol, void** function, int version, cuuint64_t flags);
CUresult cuCtxGetDevice_v2(CUdevice* device, CUcontext handle);
CUresult cuCtxSynchronize_v2(CUcontext handle);
CUresult cuStreamGetCtx_v2(CUstream handle, CUcontext* context, CUgreenCtx_st** green_context);
CUresult cuEventElapsedTime(float* milliseconds, CUevent start, CUevent end);
CUresult cuEventElapsedTime_v2(float* milliseconds, CUevent start, CUevent end);
CUresult cuFuncGetParamInfo(CUfunction handle, size_t index, size_t* offset, size_t* size);
}
