// Compiles only if the library declares DLPack's structs and numbers as DLPack's own header does.
#include <dlpack/dlpack.h>
#include <memferry/c/layout.h>

#include <cstddef>
#include <type_traits>

#include "base/dlpack_abi.hpp"

namespace mfy::dlpack {

#define SAME_PLACE(Ours, ours, Theirs, theirs)                                                        \
  static_assert(sizeof(Ours) == sizeof(Theirs) && offsetof(Ours, ours) == offsetof(Theirs, theirs) && \
                sizeof(Ours{}.ours) == sizeof(Theirs{}.theirs))

SAME_PLACE(Where, type, DLDevice, device_type);
SAME_PLACE(Where, id, DLDevice, device_id);
SAME_PLACE(DataType, code, DLDataType, code);
SAME_PLACE(DataType, bits, DLDataType, bits);
SAME_PLACE(DataType, lanes, DLDataType, lanes);
SAME_PLACE(mfy_dtype, code, DLDataType, code);
SAME_PLACE(mfy_dtype, bits, DLDataType, bits);
SAME_PLACE(mfy_dtype, lanes, DLDataType, lanes);
SAME_PLACE(Elements, data, DLTensor, data);
SAME_PLACE(Elements, device, DLTensor, device);
SAME_PLACE(Elements, rank, DLTensor, ndim);
SAME_PLACE(Elements, dtype, DLTensor, dtype);
SAME_PLACE(Elements, shape, DLTensor, shape);
SAME_PLACE(Elements, strides, DLTensor, strides);
SAME_PLACE(Elements, byte_offset, DLTensor, byte_offset);
SAME_PLACE(Legacy, tensor, DLManagedTensor, dl_tensor);
SAME_PLACE(Legacy, context, DLManagedTensor, manager_ctx);
SAME_PLACE(Legacy, deleter, DLManagedTensor, deleter);
SAME_PLACE(Managed, major, DLManagedTensorVersioned, version.major);
SAME_PLACE(Managed, minor, DLManagedTensorVersioned, version.minor);
SAME_PLACE(Managed, context, DLManagedTensorVersioned, manager_ctx);
SAME_PLACE(Managed, deleter, DLManagedTensorVersioned, deleter);
SAME_PLACE(Managed, flags, DLManagedTensorVersioned, flags);
SAME_PLACE(Managed, tensor, DLManagedTensorVersioned, dl_tensor);
SAME_PLACE(ExchangeTable, major, DLPackExchangeAPI, header.version.major);
SAME_PLACE(ExchangeTable, minor, DLPackExchangeAPI, header.version.minor);
SAME_PLACE(ExchangeTable, older, DLPackExchangeAPI, header.prev_api);
SAME_PLACE(ExchangeTable, managed_of, DLPackExchangeAPI, managed_tensor_from_py_object_no_sync);
SAME_PLACE(ExchangeTable, elements_of, DLPackExchangeAPI, dltensor_from_py_object_no_sync);
SAME_PLACE(ExchangeTable, current_stream, DLPackExchangeAPI, current_work_stream);

static_assert(std::is_same_v<DLPackManagedTensorFromPyObjectNoSync, int (*)(void*, DLManagedTensorVersioned**)> &&
              std::is_same_v<DLPackDLTensorFromPyObjectNoSync, int (*)(void*, DLTensor*)> &&
              std::is_same_v<DLPackCurrentWorkStream, int (*)(DLDeviceType, int32_t, void**)>);

constexpr bool same(auto ours, auto theirs) { return static_cast<long>(ours) == static_cast<long>(theirs); }

static_assert(same(Managed{}.major, DLPACK_MAJOR_VERSION) && Managed{}.minor <= DLPACK_MINOR_VERSION);
static_assert(read_only_flag == DLPACK_FLAG_BITMASK_READ_ONLY && copied_flag == DLPACK_FLAG_BITMASK_IS_COPIED &&
              padded_flag == DLPACK_FLAG_BITMASK_IS_SUBBYTE_TYPE_PADDED);
static_assert(same(DeviceType::cpu, kDLCPU) && same(DeviceType::cuda, kDLCUDA) &&
              same(DeviceType::cuda_host, kDLCUDAHost) && same(DeviceType::opencl, kDLOpenCL) &&
              same(DeviceType::rocm, kDLROCM) && same(DeviceType::rocm_host, kDLROCMHost) &&
              same(DeviceType::extension, kDLExtDev) && same(DeviceType::cuda_managed, kDLCUDAManaged));
static_assert(same(MFY_DTYPE_INT, kDLInt) && same(MFY_DTYPE_UINT, kDLUInt) && same(MFY_DTYPE_FLOAT, kDLFloat) &&
              same(MFY_DTYPE_BFLOAT, kDLBfloat) && same(MFY_DTYPE_COMPLEX, kDLComplex) &&
              same(MFY_DTYPE_BOOL, kDLBool));
static_assert(same(MFY_DTYPE_FLOAT8_E3M4, kDLFloat8_e3m4) && same(MFY_DTYPE_FLOAT8_E4M3, kDLFloat8_e4m3) &&
              same(MFY_DTYPE_FLOAT8_E4M3B11FNUZ, kDLFloat8_e4m3b11fnuz) &&
              same(MFY_DTYPE_FLOAT8_E4M3FN, kDLFloat8_e4m3fn) && same(MFY_DTYPE_FLOAT8_E4M3FNUZ, kDLFloat8_e4m3fnuz) &&
              same(MFY_DTYPE_FLOAT8_E5M2, kDLFloat8_e5m2) && same(MFY_DTYPE_FLOAT8_E5M2FNUZ, kDLFloat8_e5m2fnuz) &&
              same(MFY_DTYPE_FLOAT8_E8M0FNU, kDLFloat8_e8m0fnu) && same(MFY_DTYPE_FLOAT6_E2M3FN, kDLFloat6_e2m3fn) &&
              same(MFY_DTYPE_FLOAT6_E3M2FN, kDLFloat6_e3m2fn) && same(MFY_DTYPE_FLOAT4_E2M1FN, kDLFloat4_e2m1fn));

}  // namespace mfy::dlpack
