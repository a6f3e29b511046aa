#include "base/os/mapping_mark.hpp"

#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <map>
#include <mutex>

#include "base/os/address_space.hpp"
#include "base/os/pages.hpp"
#include "base/os/process.hpp"

namespace mfy {
namespace {

constexpr int policy_default = 0;
constexpr int policy_local = 4;
constexpr int policy_unknown = -1;
// A mark splits a mapping in three, and Linux allows a process 65530.
constexpr Size most_marks = 4096;

struct Marks {
  std::mutex mutex;  // guards users, and keeps it in step with the policies
  std::map<Size, Size> users;
};

int policy_of(Size page) {
  constexpr int of_address = 2;
  int policy = policy_unknown;
  return syscall(SYS_get_mempolicy, &policy, nullptr, 0, page, of_address) == 0 ? policy : policy_unknown;
}

/// The policy of shared memory belongs to all who map it, as MPI's ranks do a window, and they would undo each other's.
bool is_private(Size page) {
  const auto regions = regions_in({page, page + 1});
  return regions && !regions->empty() && !regions->front().shared;
}

void set_policy(Size page, int policy) { syscall(SYS_mbind, page, page_size(), policy, nullptr, 0, 0); }

}  // namespace

bool is_mapped(Range range) noexcept {
  const Size page = round_down(range.begin, page_size());
  return syscall(SYS_msync, page, range.end - page, MS_ASYNC) == 0 || errno != ENOMEM;
}

MappingMark::MappingMark(Range range) : range_(range) {
  const Size page = round_up(range.begin, page_size());
  if (page + page_size() > range.end || !is_private(page)) return;
  auto& marks = per_process<Marks>();
  const std::lock_guard lock(marks.mutex);
  // A page whose mark is gone is not marked again, as that would hide it from those who marked it first.
  if (!marks.users.contains(page)) {
    if (marks.users.size() == most_marks || policy_of(page) != policy_default) return;
    marks.users[page] = 0;
    set_policy(page, policy_local);
  }
  if (policy_of(page) > policy_default) {
    ++marks.users[page];
    page_ = page;
  } else if (marks.users[page] == 0) {
    marks.users.erase(page);
  }
}

MappingMark::~MappingMark() {
  if (page_ == 0) return;
  auto& marks = per_process<Marks>();
  const std::lock_guard lock(marks.mutex);
  const auto entry = marks.users.find(page_);
  if (--entry->second != 0) return;
  marks.users.erase(entry);
  if (policy_of(page_) == policy_local) set_policy(page_, policy_default);
}

bool MappingMark::is_intact() const noexcept {
  return is_mapped(range_) && (page_ == 0 || policy_of(page_) != policy_default);
}

}  // namespace mfy
