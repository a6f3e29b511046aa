// The driver's life in a process: its settings, the frame around calls, and initialization.
#include <pthread.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdio>
#include <cstdlib>

#include "call.hpp"

namespace cuda_double {
namespace {

constexpr int max_devices = 64;
constexpr std::size_t default_total_memory = std::size_t{8} << 30;

// A discrete device of compute capability 9.0. Attributes that are not listed read as 0.
constexpr std::pair<CUdevice_attribute, int> default_attributes[] = {
    {CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK, 1024},
    {CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X, 1024},
    {CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y, 1024},
    {CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z, 64},
    {CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X, INT32_MAX},
    {CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y, 65535},
    {CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z, 65535},
    {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK, 48 * 1024},
    {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, 227 * 1024},
    {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR, 228 * 1024},
    {CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR, 2048},
    {CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 4},
    {CU_DEVICE_ATTRIBUTE_WARP_SIZE, 32},
    {CU_DEVICE_ATTRIBUTE_MAX_PITCH, INT32_MAX},
    {CU_DEVICE_ATTRIBUTE_ASYNC_ENGINE_COUNT, 2},
    {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 9},
    {CU_DEVICE_ATTRIBUTE_CAN_MAP_HOST_MEMORY, 1},
    {CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING, 1},
    {CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY, 1},
    {CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS, 1},
    {CU_DEVICE_ATTRIBUTE_HOST_REGISTER_SUPPORTED, 1},
    {CU_DEVICE_ATTRIBUTE_READ_ONLY_HOST_REGISTER_SUPPORTED, 1},
    {CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM, 1},
};

std::string_view variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

int parse_number(std::string_view text, const char* name) {
  int number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  if (error != std::errc{} || end != text.end() || number < 0) {
    abort_with(std::string(name) + " holds '" + std::string(text) + "' where a number belongs");
  }
  return number;
}

int number_variable(const char* name, int fallback) {
  return variable(name).empty() ? fallback : parse_number(variable(name), name);
}

bool chooses(const char* name, std::string_view option, std::string_view fallback) {
  const std::string_view value = variable(name);
  if (!value.empty() && value != option && value != fallback) {
    abort_with(std::string(name) + " must be " + std::string(fallback) + " or " + std::string(option));
  }
  return value == option;
}

Environment read_environment() {
  Environment environment;
  environment.version = number_variable("CUDA_DOUBLE_VERSION", environment.version);
  environment.init_error = static_cast<CUresult>(number_variable("CUDA_DOUBLE_INIT_ERROR", 0));
  environment.fail_on_leaks = chooses("CUDA_DOUBLE_LEAKS", "fail", "report");
  environment.frees_wait = chooses("CUDA_DOUBLE_FREES", "wait", "return");
  if (chooses("CUDA_DOUBLE_PAGEABLE", "late", "early")) environment.pageable = CudaDoublePageable::late;

  const char* const name = "CUDA_DOUBLE_ATTRIBUTES";
  for (std::string_view rest = variable(name); !rest.empty();) {
    const std::string_view pair = rest.substr(0, rest.find(','));
    rest.remove_prefix(std::min(rest.size(), pair.size() + 1));
    const std::size_t equals = pair.find('=');
    if (equals == std::string_view::npos) abort_with(std::string(name) + " must look like 91=0,113=0");
    environment.attributes[parse_number(pair.substr(0, equals), name)] = parse_number(pair.substr(equals + 1), name);
  }
  return environment;
}

Driver* create_driver() {
  auto* state = new Driver;
  state->environment = read_environment();
  const int device_count = number_variable("CUDA_DOUBLE_DEVICES", 2);
  if (device_count > max_devices) abort_with("CUDA_DOUBLE_DEVICES exceeds " + std::to_string(max_devices));
  state->devices.resize(static_cast<std::size_t>(device_count));
  restore_defaults(*state);
  pthread_atfork([] { driver().mutex.lock(); }, [] { driver().mutex.unlock(); },
                 [] {
                   driver().forked = driver().initialized;
                   driver().mutex.unlock();
                 });
  return state;
}

void apply_injected_failure(Tally& tally) {
  if (tally.failures == 0) return;
  if (tally.skip > 0) {
    --tally.skip;
    return;
  }
  if (tally.failures != cuda_double_forever) --tally.failures;
  throw Refusal{tally.error};
}

/// A free that did nothing would be a leak of the driver's, and a wait fails only when the work does.
bool can_fail_without_effect(std::string_view name) {
  return std::ranges::none_of(std::array{"Free", "Destroy", "Unregister", "Unload", "Release", "Pop", "Synchronize"},
                              [=](const char* word) { return name.find(word) != std::string_view::npos; });
}

void require_usable_process() {
  require(!driver().forked, CUDA_ERROR_NOT_INITIALIZED);
  require(!driver().settings.shut_down, CUDA_ERROR_DEINITIALIZED);
}

}  // namespace

Driver& driver() {
  static Driver* const state = create_driver();
  return *state;
}

ThreadState& this_thread() {
  thread_local ThreadState state{};
  return state;
}

void restore_defaults(Driver& state) {
  state.settings = Settings{};
  state.settings.pageable = state.environment.pageable;
  state.settings.frees_wait = state.environment.frees_wait;
  state.tallies.clear();
  state.any_function = {};
  int bus = 0;
  for (Device& device : state.devices) {
    device.attributes = state.environment.attributes;
    for (const auto& [attribute, value] : default_attributes) device.attributes.emplace(attribute, value);
    device.attributes.emplace(CU_DEVICE_ATTRIBUTE_PCI_BUS_ID, ++bus);
    device.total_memory = default_total_memory;
    device.pending_fault = CUDA_SUCCESS;
  }
}

void violation(const std::string& what) {
  ++driver().violations;
  std::fprintf(stderr, "CUDA driver double: violation: %s\n", what.c_str());
}

void abort_with(const std::string& message) {
  std::fprintf(stderr, "CUDA driver double: %s\n", message.c_str());
  std::abort();
}

CUresult serve_erased(const char* name, Needs needs, void (*run)(void*), void* body) noexcept {
  Driver& state = driver();
  const std::lock_guard lock(state.mutex);
  try {
    ThreadState& thread = this_thread();
    if (thread.id == 0) thread.id = ++state.last_id;
    Tally& tally = state.tallies[name];
    ++tally.calls;
    if (thread.in_user_code) {
      violation(std::string(name) + " was called from a callback");
      return CUDA_ERROR_NOT_PERMITTED;
    }
    if (needs == Needs::initialization) {
      require_usable_process();
      require(state.initialized, CUDA_ERROR_NOT_INITIALIZED);
    }
    apply_injected_failure(tally);
    if (state.any_function.failures != 0 && can_fail_without_effect(name)) apply_injected_failure(state.any_function);
    run(body);
    return CUDA_SUCCESS;
  } catch (const Refusal& refusal) {
    return refusal.code;
  } catch (const std::bad_alloc&) {
    return CUDA_ERROR_OUT_OF_MEMORY;
  }
}

void require_driver(int version, const char* symbol) {
  if (driver().environment.version >= version) return;
  violation(std::string(symbol) + " was called, which a driver older than " + std::to_string(version) + " lacks");
  throw Refusal{CUDA_ERROR_NOT_SUPPORTED};
}

}  // namespace cuda_double

using namespace cuda_double;

CUresult cuInit(unsigned flags) {
  const auto body = [&] {
    require_usable_process();
    require_success(driver().environment.init_error);
    require(flags == 0);
    require(!driver().devices.empty(), CUDA_ERROR_NO_DEVICE);
    driver().initialized = true;
  };
  return serve("cuInit", body, Needs::nothing);
}

CUresult cuDriverGetVersion(int* version) {
  const auto body = [&] {
    require(version != nullptr);
    *version = driver().environment.version;
  };
  return serve("cuDriverGetVersion", body, Needs::nothing);
}
