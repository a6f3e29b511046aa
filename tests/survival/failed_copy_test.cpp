// A copy that fails hands the caller's memory back: nothing that it queued may touch that memory later.
#include <thread>

#include "support/fixtures.hpp"
#include "survival/heap_faults.hpp"

namespace {

using PlainCopy = std::function<void(const mf::Stream&, const mf::Buffer<Byte>&, std::span<Byte>, mf::CopyOptions)>;

const std::array<mf::Piece, 2> swapped_halves{{{0, page / 2, page / 2}, {page / 2, 0, page / 2}}};

template <class Call>
bool runs_out_of_memory(const Call& call) {
  try {
    call();
    return false;
  } catch (const mf::Error& error) {
    EXPECT_EQ(error.code(), mf::ErrorCode::out_of_memory);
    return true;
  }
}

/// Fails each allocation of `copy` in turn, on a stream that is behind. Each time the caller reuses its memory
/// at once, which must reach neither side.
std::size_t failures_of(const PlainCopy& copy) {
  const mf::Device device = mf::Device::open();
  const Bytes junk(page, 3);
  std::size_t failures = 0;
  for (const mf::Route route : {mf::Route::none, mf::Route::driver}) {
    for (std::size_t n = 0;; ++n) {
      SCOPED_TRACE(std::string(to_string(route)) + ", allocation " + std::to_string(n));
      const mf::Stream stream = device.stream();
      const auto buffer = stream.allocate<Byte>(page);
      Bytes plain(page, 2);
      stream.fill(buffer, 1);
      stream.sync();
      stream.call([] { std::this_thread::sleep_for(std::chrono::milliseconds(10)); });
      fail_heap_allocation(n, Callers::library, Shortage::lasts);
      if (runs_out_of_memory([&] { copy(stream, buffer, plain, {route}); })) ++failures;
      const bool reached = stop_heap_faults();
      std::ranges::copy(junk, plain.begin());
      // On sim the queued work runs on this thread, so the fault may have been its own.
      if (!runs_out_of_memory([&] { stream.sync(); })) {
        EXPECT_EQ(std::ranges::count(download(stream, buffer), junk[0]), 0);
      }
      EXPECT_TRUE(same_bytes(plain, junk));
      if (!reached) break;
    }
  }
  return failures;
}

}  // namespace

TEST(FailedCopies, NeverReadTheirSourceLater) {
  EXPECT_GT(failures_of([](auto& stream, auto& to, auto from, auto how) { stream.copy(from, to, how); }) +
                failures_of([](auto& stream, auto& to, auto from, auto how) {
                  stream.copy_pieces(from, to, swapped_halves, how);
                }),
            0U);
}

TEST(FailedCopies, NeverWriteTheirDestinationLater) {
  EXPECT_GT(failures_of([](auto& stream, auto& from, auto to, auto how) { stream.copy(from, to, how); }) +
                failures_of([](auto& stream, auto& from, auto to, auto how) {
                  stream.copy_pieces(from, to, swapped_halves, how);
                }),
            0U);
}
