// Cases for fills, mappings, pins and imports.

#include "check_trial.hpp"
#include "host_memory.hpp"

namespace cli {
namespace {

template <std::size_t Size>
void fill_with_elements_of(Trial& trial, mf::Memory memory) {
  using Element = std::array<std::byte, Size>;
  for (const Extent extent : {Extent{0, Size}, Extent{Size, 1025 * Size}, Extent{3, 333 * Size}}) {
    Subject subject = trial.subject(memory, extent.room());
    Element element{};
    put(trial.random(Size), element);
    trial.stream.fill(extent.of(subject.buffer).as<Element>(), element);
    for (std::size_t at = 0; at < extent.size; at += Size) put(element, extent.of(subject.expected).subspan(at));
    trial.expect(subject, "filling " + extent.text() + " with elements of " + std::to_string(Size));
  }
}

/// Sizes that drivers take as they are, and sizes that none does.
void fills(Trial& trial, mf::Memory memory) {
  fill_with_elements_of<1>(trial, memory);
  fill_with_elements_of<3>(trial, memory);
  fill_with_elements_of<4>(trial, memory);
  fill_with_elements_of<16>(trial, memory);
  fill_with_elements_of<200>(trial, memory);
}

void mappings(Trial& trial, mf::Memory memory) {
  for (const Extent extent : odd_extents) {
    Subject subject = trial.subject(memory, extent.room());
    const Buffer part = extent.of(subject.buffer);
    const Bytes expected = extent.of(subject.expected);

    const Subject queued = trial.subject(mf::Memory::device, extent.size);
    trial.stream.copy(queued.buffer, part);  // the map must wait for this
    put(queued.expected, expected);
    expect_same(trial.stream.map_read(part).span(), expected, "a read mapping of " + extent.text());

    mf::Mapping<std::byte> mapping = trial.stream.map(part);
    expect_same(mapping.span(), expected, "a mapping of " + extent.text());
    mapping[extent.size / 2] = expected[extent.size / 2] = ~expected[extent.size / 2];
    mapping.unmap();
    trial.expect(subject, "changing one byte of a mapping of " + extent.text());

    put(trial.random(extent.size), expected);
    put(expected, trial.stream.map_overwrite(part).span());
    trial.expect(subject, "overwriting a mapping of " + extent.text());
  }
}

void through_device(Trial& trial, const Buffer& pinned, Bytes memory, const std::string& what) {
  put(trial.random(memory.size()), memory);
  Subject there = trial.subject(mf::Memory::device, memory.size());
  trial.stream.copy(pinned, there.buffer);
  put(memory, there.expected);
  trial.expect(there, "uploading " + what);

  const Subject other = trial.subject(mf::Memory::device, memory.size());
  trial.stream.copy(other.buffer, pinned);
  trial.stream.sync();
  expect_same(memory, other.expected, "downloading " + what);
}

void unaligned_pins(Trial& trial) {
  for (const Extent extent : odd_extents) {
    const HugePages pages(extent.room());
    const Bytes memory = extent.of(pages.span());
    const Buffer pinned = trial.device.pin(memory);
    expect_that(trial.device.find_pinned(&memory.back()).has_value(), "a pin of " + extent.text() + " is not found");
    through_device(trial, pinned, memory, "a pin of " + extent.text());
  }
}

void overlapping_pins(Trial& trial) {
  const HugePages pages(mib);
  const Bytes low = pages.span().subspan(100, 300'000);
  const Bytes high = pages.span().subspan(200'001, 500'000);
  Buffer first = trial.device.pin(low);
  const Buffer second = trial.device.pin(high);
  through_device(trial, second, high, "a pin that overlaps another");
  through_device(trial, trial.device.borrow(pages.span(), nullptr), pages.span(), "memory that is pinned in part");
  first = {};
  through_device(trial, second, high, "a pin that has outlived the one it overlapped");
}

void imports(Trial& trial, mf::Sharing sharing) {
  constexpr std::size_t size = mib + 4096;
  const HugePages pages(size);
  const Bytes home = pages.span();
  if (const auto why = trial.device.check_import(home); why && sharing == mf::Sharing::require) {
    throw NotOffered(why->message);
  }
  Data expected = trial.random(size);
  put(expected, home);
  const Buffer import = trial.device.import_host(home, {.sharing = sharing});
  expect_that(sharing == mf::Sharing::prefer || import.zero_copy() == (sharing == mf::Sharing::require),
              "the import does not follow its sharing policy");

  // By way of another buffer, so that it is the device that reads and writes the import.
  const auto expect_on_device = [&](const std::string& what) {
    Subject seen = trial.subject(mf::Memory::device, size);
    trial.stream.copy(import, seen.buffer);
    seen.expected = expected;
    trial.expect(seen, what);
  };
  expect_on_device("a new import");
  for (const Extent extent : odd_extents) {
    put(trial.random(extent.size), extent.of(expected));
    put(extent.of(expected), extent.of(home));
    trial.stream.publish(extent.of(import));
    expect_on_device("publishing " + extent.text());

    const Subject written = trial.subject(mf::Memory::device, extent.size);
    trial.stream.copy(written.buffer, extent.of(import));
    trial.stream.fetch(extent.of(import));
    trial.stream.sync();
    put(written.expected, extent.of(expected));
    expect_same(home, expected, "fetching " + extent.text());
  }
}

}  // namespace

void add_memory_cases(std::vector<Case>& cases) {
  for (const mf::Memory memory : all_memories) {
    cases.push_back({"fill/" + name_of(memory), [=](Trial& trial) { fills(trial, memory); }});
  }
  for (const mf::Memory memory : all_memories) {
    cases.push_back({"map/" + name_of(memory), [=](Trial& trial) { mappings(trial, memory); }});
  }
  cases.push_back({"pin/unaligned", unaligned_pins});
  cases.push_back({"pin/overlapping", overlapping_pins});
  cases.push_back({"import/require", [](Trial& trial) { imports(trial, mf::Sharing::require); }});
  cases.push_back({"import/prefer", [](Trial& trial) { imports(trial, mf::Sharing::prefer); }});
  cases.push_back({"import/never", [](Trial& trial) { imports(trial, mf::Sharing::never); }});
}

}  // namespace cli
