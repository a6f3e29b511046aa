#include "core/restraint.hpp"

#include "base/failure.hpp"

namespace mfy {
namespace {

// The lower bits count the host functions that are running.
constexpr std::uint32_t exit_bit = 1U << 31;

constinit thread_local bool inside = false;

}  // namespace

constinit std::atomic<std::uint32_t> restraints{0};

bool is_exiting() noexcept { return (restraints.load() & exit_bit) != 0; }

bool begin_exit() noexcept { return (restraints.fetch_or(exit_bit) & exit_bit) == 0; }

bool is_inside_host_function() noexcept { return inside; }

void refuse_inside_host_function() {
  fail(Code::misuse, "a host function that a stream is running may not make a memferry call that waits, queues work or",
       " needs the driver");
}

HostFunctionScope::HostFunctionScope() noexcept {
  inside = true;
  ++restraints;
}

HostFunctionScope::~HostFunctionScope() {
  --restraints;
  inside = false;
}

}  // namespace mfy
