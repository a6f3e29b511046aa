#include "device/call_guard.hpp"

#include "base/failure.hpp"

namespace mfy {
namespace {

// The lower bits count the host functions that are running.
constexpr std::uint32_t exit_bit = 1U << 31;

constinit thread_local bool inside = false;

}  // namespace

constinit std::atomic<std::uint32_t> active_guards{0};

bool is_exiting() noexcept { return (active_guards.load() & exit_bit) != 0; }

bool begin_exit() noexcept { return (active_guards.fetch_or(exit_bit) & exit_bit) == 0; }

bool is_inside_host_function() noexcept { return inside; }

void refuse_inside_host_function() {
  fail(Code::misuse, "a host function that a stream is running may not make a memferry call that waits, queues work or",
       " needs the driver");
}

HostFunctionScope::HostFunctionScope() noexcept {
  inside = true;
  ++active_guards;
}

HostFunctionScope::~HostFunctionScope() {
  --active_guards;
  inside = false;
}

}  // namespace mfy
