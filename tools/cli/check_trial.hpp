// What the cases of `memferry check` are made of.
#pragma once

#include <functional>
#include <memferry/device.hpp>

#include "bytes.hpp"
#include "device_traits.hpp"
#include "units.hpp"

namespace cli {

using Data = std::vector<std::byte>;
using Buffer = mf::Buffer<std::byte>;

/// Thrown by a case that asks for what the device does not claim to offer. Any other exception is a failure.
struct NotOffered : std::runtime_error {
  using std::runtime_error::runtime_error;
};

struct Extent {
  std::size_t offset;
  std::size_t size;

  /// The size of a buffer that has bytes to spare after it, which must stay as they are.
  std::size_t room() const { return offset + size + 67; }
  Buffer of(const Buffer& whole) const { return whole.slice(offset, size); }
  Bytes of(Bytes whole) const { return whole.subspan(offset, size); }
  /// "4097 bytes at offset 3"
  std::string text() const { return std::to_string(size) + " bytes at offset " + std::to_string(offset); }
};

/// Around vector widths, pages and the sizes at which routes change.
inline constexpr std::array<Extent, 7> odd_extents{
    {{0, 1}, {1, 7}, {63, 130}, {0, 4096}, {4095, 4099}, {3, 64 * kib + 1}, {129, mib + 13}}};
/// More than the staging ring holds, and enough for several threads and streaming stores.
inline constexpr Extent large_extent{5, 17 * mib + 4099};

/// A Buffer, and what it should hold.
struct Subject {
  Buffer buffer;
  Data expected;
};

/// One case's device, with a stream of its own so that a failure does not spread.
class Trial {
 public:
  Trial(mf::Device opened, std::uint64_t seed) : device(std::move(opened)), stream(device.stream()), seed_(seed) {}

  /// Different at each call.
  Data random(std::size_t size);
  /// Any kind of memory, holding random data, with no work queued on it.
  Subject subject(mf::Memory memory, std::size_t size);
  /// Downloads the whole Buffer and compares.
  void expect(const Subject& subject, const std::string& what) const;

  mf::Device device;
  mf::Stream stream;

 private:
  std::uint64_t seed_;
};

void expect_same(ConstBytes actual, ConstBytes expected, const std::string& what);
void expect_that(bool holds, const std::string& otherwise);
void put(ConstBytes from, Bytes to);

struct Case {
  std::string name;
  std::function<void(Trial&)> run;
};

void add_copy_cases(std::vector<Case>& cases);
void add_memory_cases(std::vector<Case>& cases);
void add_scattered_cases(std::vector<Case>& cases);
void add_order_cases(std::vector<Case>& cases);

inline constexpr std::array all_memories{mf::Memory::device, mf::Memory::pinned, mf::Memory::shared,
                                         mf::Memory::borrowed};
std::string name_of(mf::Memory memory);

}  // namespace cli
