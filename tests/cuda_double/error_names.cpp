// cuGetErrorName and cuGetErrorString.
#include <cctype>

#include "call.hpp"

namespace cuda_double {
namespace {

constexpr std::string_view name_prefix = "CUDA_ERROR_";

// The codes of CUDA 12.0, the oldest supported header.
#define ERROR_ROW(name) {CUDA_ERROR_##name, "CUDA_ERROR_" #name}
// clang-format off
constexpr std::pair<CUresult, const char*> error_names[] = {
    ERROR_ROW(INVALID_VALUE), ERROR_ROW(OUT_OF_MEMORY), ERROR_ROW(NOT_INITIALIZED), ERROR_ROW(DEINITIALIZED),
    ERROR_ROW(PROFILER_DISABLED), ERROR_ROW(PROFILER_NOT_INITIALIZED), ERROR_ROW(PROFILER_ALREADY_STARTED),
    ERROR_ROW(PROFILER_ALREADY_STOPPED), ERROR_ROW(STUB_LIBRARY), ERROR_ROW(DEVICE_UNAVAILABLE), ERROR_ROW(NO_DEVICE),
    ERROR_ROW(INVALID_DEVICE), ERROR_ROW(DEVICE_NOT_LICENSED), ERROR_ROW(INVALID_IMAGE), ERROR_ROW(INVALID_CONTEXT),
    ERROR_ROW(CONTEXT_ALREADY_CURRENT), ERROR_ROW(MAP_FAILED), ERROR_ROW(UNMAP_FAILED), ERROR_ROW(ARRAY_IS_MAPPED),
    ERROR_ROW(ALREADY_MAPPED), ERROR_ROW(NO_BINARY_FOR_GPU), ERROR_ROW(ALREADY_ACQUIRED), ERROR_ROW(NOT_MAPPED),
    ERROR_ROW(NOT_MAPPED_AS_ARRAY), ERROR_ROW(NOT_MAPPED_AS_POINTER), ERROR_ROW(ECC_UNCORRECTABLE),
    ERROR_ROW(UNSUPPORTED_LIMIT), ERROR_ROW(CONTEXT_ALREADY_IN_USE), ERROR_ROW(PEER_ACCESS_UNSUPPORTED),
    ERROR_ROW(INVALID_PTX), ERROR_ROW(INVALID_GRAPHICS_CONTEXT), ERROR_ROW(NVLINK_UNCORRECTABLE),
    ERROR_ROW(JIT_COMPILER_NOT_FOUND), ERROR_ROW(UNSUPPORTED_PTX_VERSION), ERROR_ROW(JIT_COMPILATION_DISABLED),
    ERROR_ROW(UNSUPPORTED_EXEC_AFFINITY), ERROR_ROW(INVALID_SOURCE), ERROR_ROW(FILE_NOT_FOUND),
    ERROR_ROW(SHARED_OBJECT_SYMBOL_NOT_FOUND), ERROR_ROW(SHARED_OBJECT_INIT_FAILED), ERROR_ROW(OPERATING_SYSTEM),
    ERROR_ROW(INVALID_HANDLE), ERROR_ROW(ILLEGAL_STATE), ERROR_ROW(NOT_FOUND), ERROR_ROW(NOT_READY),
    ERROR_ROW(ILLEGAL_ADDRESS), ERROR_ROW(LAUNCH_OUT_OF_RESOURCES), ERROR_ROW(LAUNCH_TIMEOUT),
    ERROR_ROW(LAUNCH_INCOMPATIBLE_TEXTURING), ERROR_ROW(PEER_ACCESS_ALREADY_ENABLED),
    ERROR_ROW(PEER_ACCESS_NOT_ENABLED), ERROR_ROW(PRIMARY_CONTEXT_ACTIVE), ERROR_ROW(CONTEXT_IS_DESTROYED),
    ERROR_ROW(ASSERT), ERROR_ROW(TOO_MANY_PEERS), ERROR_ROW(HOST_MEMORY_ALREADY_REGISTERED),
    ERROR_ROW(HOST_MEMORY_NOT_REGISTERED), ERROR_ROW(HARDWARE_STACK_ERROR), ERROR_ROW(ILLEGAL_INSTRUCTION),
    ERROR_ROW(MISALIGNED_ADDRESS), ERROR_ROW(INVALID_ADDRESS_SPACE), ERROR_ROW(INVALID_PC), ERROR_ROW(LAUNCH_FAILED),
    ERROR_ROW(COOPERATIVE_LAUNCH_TOO_LARGE), ERROR_ROW(NOT_PERMITTED), ERROR_ROW(NOT_SUPPORTED),
    ERROR_ROW(SYSTEM_NOT_READY), ERROR_ROW(SYSTEM_DRIVER_MISMATCH), ERROR_ROW(COMPAT_NOT_SUPPORTED_ON_DEVICE),
    ERROR_ROW(MPS_CONNECTION_FAILED), ERROR_ROW(MPS_RPC_FAILURE), ERROR_ROW(MPS_SERVER_NOT_READY),
    ERROR_ROW(MPS_MAX_CLIENTS_REACHED), ERROR_ROW(MPS_MAX_CONNECTIONS_REACHED), ERROR_ROW(MPS_CLIENT_TERMINATED),
    ERROR_ROW(CDP_NOT_SUPPORTED), ERROR_ROW(CDP_VERSION_MISMATCH), ERROR_ROW(STREAM_CAPTURE_UNSUPPORTED),
    ERROR_ROW(STREAM_CAPTURE_INVALIDATED), ERROR_ROW(STREAM_CAPTURE_MERGE), ERROR_ROW(STREAM_CAPTURE_UNMATCHED),
    ERROR_ROW(STREAM_CAPTURE_UNJOINED), ERROR_ROW(STREAM_CAPTURE_ISOLATION), ERROR_ROW(STREAM_CAPTURE_IMPLICIT),
    ERROR_ROW(CAPTURED_EVENT), ERROR_ROW(STREAM_CAPTURE_WRONG_THREAD), ERROR_ROW(TIMEOUT),
    ERROR_ROW(GRAPH_EXEC_UPDATE_FAILURE), ERROR_ROW(EXTERNAL_DEVICE), ERROR_ROW(INVALID_CLUSTER_SIZE),
    ERROR_ROW(UNKNOWN),
};
// clang-format on
#undef ERROR_ROW

const char* name_of(CUresult error) {
  for (const auto& [code, name] : error_names) {
    if (code == error) return name;
  }
  return error == CUDA_SUCCESS ? "CUDA_SUCCESS" : nullptr;
}

// The name in lower-case words: callers must not depend on a real driver's wording.
const char* description_of(CUresult error) {
  if (error == CUDA_SUCCESS) return "no error";
  const char* name = name_of(error);
  if (name == nullptr) return nullptr;
  static auto* const descriptions = new std::map<CUresult, std::string>;  // must outlive static destructors
  const auto [entry, added] = descriptions->try_emplace(error, name + name_prefix.size());
  if (added) {
    for (char& letter : entry->second) letter = letter == '_' ? ' ' : static_cast<char>(std::tolower(letter));
  }
  return entry->second.c_str();
}

CUresult serve_text(const char* function, const char* (*text_of)(CUresult), CUresult error, const char** text) {
  const auto body = [&] {
    require(text != nullptr);
    *text = text_of(error);
    require(*text != nullptr);
  };
  return serve(function, body, Needs::nothing);
}

}  // namespace
}  // namespace cuda_double

using namespace cuda_double;

CUresult cuGetErrorName(CUresult error, const char** text) {
  return serve_text("cuGetErrorName", name_of, error, text);
}

CUresult cuGetErrorString(CUresult error, const char** text) {
  return serve_text("cuGetErrorString", description_of, error, text);
}
