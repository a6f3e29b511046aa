// A kernel that reads an import whose home has changed and was not published.
#include <cstring>

#include "buffer/native.hpp"
#include "diagnostics/checker/checker.hpp"
#include "diagnostics/checker/in_flight.hpp"

namespace mfy::checker {
namespace {

using Copy = std::vector<std::byte>;

struct Argument {
  std::span<std::byte> bytes;  // as the kernel sees them
  bool writes = false;
  Size offset = 0;
  std::shared_ptr<Shadow> import;  // null for other memory
  std::string name;
};

struct Change {
  Range offsets;  // from the first byte that has changed to the last; empty if none has
  Copy other;     // the argument, had the home been published if it was not, and the other way round
};

Change change_in(State& all, const Argument& argument) {
  const std::lock_guard lock(all.mutex);
  if (!argument.import || argument.import->published.empty() || all.incomplete) return {};
  const std::byte* const home = argument.import->attached.data() + argument.offset;
  const std::byte* const known = argument.import->published.data() + argument.offset;
  const Size size = argument.bytes.size();
  if (InFlightOperation::is_being_written(all, Range::of(home, size)) || std::memcmp(home, known, size) == 0) return {};
  Change change{{unlimited, 0}, Copy(argument.bytes.begin(), argument.bytes.end())};
  for (Size i = 0; i < size; ++i) {
    if (home[i] == known[i]) continue;
    change.offsets = {std::min(change.offsets.begin, argument.offset + i), argument.offset + i + 1};
    change.other[i] = argument.bytes.data() == home ? known[i] : home[i];
  }
  return change;
}

[[noreturn]] void refuse(const std::string& launch, const Argument& argument, Range offsets) {
  fail(Code::misuse, "a kernel reads an import whose home changed and was not published: ", launch, " reads bytes ",
       offsets.begin, " to ", offsets.end - 1, " of ", argument.name,
       ", which the host wrote after the import, or after the last publish or fetch. Publish them first");
}

/// The arguments that the kernel may write; the others are left empty.
std::vector<Copy> save(std::span<const Argument> arguments) {
  std::vector<Copy> saved;
  for (const Argument& argument : arguments) {
    saved.push_back(argument.writes ? Copy(argument.bytes.begin(), argument.bytes.end()) : Copy());
  }
  return saved;
}

/// An argument that may be written is often only written, and then its old bytes do not matter. To tell, the kernel
/// runs on both versions: it has read them if that makes a difference, other than to bytes that it leaves alone.
bool depends_on_changes(const HostWork& kernel, std::span<const Argument> arguments, std::span<const Change> changes) {
  const std::vector<Copy> actual = save(arguments);
  for (Size i = 0; i < arguments.size(); ++i) std::ranges::copy(changes[i].other, arguments[i].bytes.begin());
  const std::vector<Copy> other = save(arguments);
  const bool ran = ignore_errors(kernel);
  const std::vector<Copy> other_result = save(arguments);
  for (Size i = 0; i < arguments.size(); ++i) std::ranges::copy(actual[i], arguments[i].bytes.begin());
  kernel();
  for (Size i = 0; i < arguments.size(); ++i) {
    for (Size at = 0; at < actual[i].size(); ++at) {
      const std::byte result = arguments[i].bytes[at];
      const bool untouched = result == actual[i][at] && other_result[i][at] == other[i][at];
      if (result != other_result[i][at] && !untouched) return true;
    }
  }
  return !ran;
}

void run_checked(const HostWork& kernel, std::span<const Argument> arguments, const std::string& launch) {
  std::vector<Change> changes;
  std::optional<Size> suspect;
  for (const Argument& argument : arguments) {
    const Range offsets = changes.emplace_back(change_in(state(), argument)).offsets;
    if (offsets.size() == 0) continue;
    if (!argument.writes) refuse(launch, argument, offsets);
    suspect = suspect.value_or(changes.size() - 1);
  }
  if (!suspect) return kernel();
  if (depends_on_changes(kernel, arguments, changes)) refuse(launch, arguments[*suspect], changes[*suspect].offsets);
}

}  // namespace

void Checker::received(const Slice& written) noexcept {
  State* const all = existing_state();
  if (!all || !written.home()) return;
  all->update(
      [&] { all->shadow_of(*written.allocation)->note_published({written.offset, written.offset + written.size}); });
}

void Checker::guard_launch(Stream& stream, const Operation& launch, HostWork& kernel) {
  const auto is_import = [](const MemoryAccess& touch) { return touch.slice.home() != nullptr; };
  if (stream.device().description().checks < Checks::on || std::ranges::none_of(launch.touches, is_import)) return;
  std::vector<Argument> arguments;
  for (const MemoryAccess& touch : launch.touches) {
    const Slice slice = touch.slice;
    std::byte* const bytes = pointer_at(kernel_place(stream.device(), slice).address);
    Argument& argument =
        arguments.emplace_back(Argument{{bytes, slice.size}, touch.writes, slice.offset, {}, name_of(touch)});
    const std::lock_guard lock(state().mutex);
    if (is_import(touch)) argument.import = state().shadow_of(*slice.allocation);
  }
  kernel = [kernel = std::move(kernel), arguments = std::move(arguments), description = describe(stream, launch)] {
    run_checked(kernel, arguments, description);
  };
}

}  // namespace mfy::checker
