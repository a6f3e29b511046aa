#include "base/cpu/cpu_copy.hpp"

#include <thread>

#include "base/cpu/copy_loops.hpp"
#include "base/cpu/thread_pool.hpp"
#include "support/bytes.hpp"
#include "sync/host_writes.hpp"

namespace {

template <class Copy>
void expect_exact(Copy&& copy, std::size_t size, std::size_t from, std::size_t to) {
  const Bytes source = random_bytes(from + size, size);
  Bytes expected(to + size + 64);
  Bytes target = expected;
  std::copy_n(source.data() + from, size, expected.data() + to);
  copy(reinterpret_cast<std::byte*>(target.data() + to), reinterpret_cast<const std::byte*>(source.data() + from),
       size);
  EXPECT_TRUE(same_bytes(target, expected)) << size << " bytes from +" << from << " to +" << to;
}

}  // namespace

TEST(CpuCopy, EveryLoopThatThisCpuRunsIsExactAtAnyAlignment) {
  for (const mfy::CopyLoop& loop : mfy::streaming_loops()) {
    SCOPED_TRACE(loop.name);
    for (const std::size_t size : {1U, 63U, 255U, 256U, 321U, 4099U, 70'001U}) {
      for (std::size_t shift = 0; shift < 70; shift += 3) expect_exact(loop.copy, size, shift * 5 % 64, shift);
    }
  }
}

TEST(CpuCopy, ACachedCopyIsExactAtEveryDistanceWithinAPage) {
  const Bytes source = random_bytes(3 * page);
  const auto* const from = reinterpret_cast<const std::byte*>(source.data());
  for (const std::size_t size : {2 * kib + 1, 4 * kib, 5 * kib + 77}) {
    for (std::size_t distance = 0; distance < 70; ++distance) {
      Bytes target(3 * page);
      const std::size_t at = (mfy::address_of(from) - mfy::address_of(target.data()) + distance) % (4 * kib);
      Bytes expected = target;
      std::copy_n(source.data(), size, expected.data() + at);
      mfy::copy_cached(reinterpret_cast<std::byte*>(target.data() + at), from, size);
      EXPECT_TRUE(same_bytes(target, expected)) << size << " bytes at a distance of " << distance;
    }
  }
}

TEST(CpuCopy, ThreadedCopiesAreExactFromSeveralCallersAtOnce) {
  const auto work = [](std::size_t shift) {
    for (const std::size_t size : {512 * kib, 3 * mib + 1, 33 * mib + 7}) {
      expect_exact([](auto... arguments) { mfy::cpu_copy(arguments...); }, size, shift, 2 * shift);
    }
  };
  const std::array threads{std::jthread(work, 0), std::jthread(work, 7)};
}

TEST(Workers, TheLimitAndTheAffinityMaskBoundTheThreads) {
  mfy::set_thread_limit(mfy::Workers::cpu, 1);
  const auto caller = std::this_thread::get_id();
  std::atomic<int> by_caller = 0;
  mfy::parallel_for(100, [&](mfy::Size) { by_caller += std::this_thread::get_id() == caller ? 1 : 0; });
  EXPECT_EQ(by_caller, 100);
  mfy::set_thread_limit(mfy::Workers::cpu, 0);

  cpu_set_t all;
  cpu_set_t one;
  ASSERT_EQ(sched_getaffinity(0, sizeof all, &all), 0);
  CPU_ZERO(&one);
  CPU_SET(static_cast<std::size_t>(sched_getcpu()), &one);
  ASSERT_EQ(sched_setaffinity(0, sizeof one, &one), 0);
  EXPECT_EQ(mfy::usable_threads(), 1U);
  sched_setaffinity(0, sizeof all, &all);
}

TEST(HostWrites, NoWriteIsForgottenWhenThereAreMoreThanSlots) {
  using mfy::Tick;
  mfy::HostWrites writes;
  for (mfy::Size i = 1; i <= 40; ++i) writes.add({i * 100, i * 100 + 10}, Tick{i}, Tick::none);
  for (mfy::Size i = 1; i <= 40; ++i) EXPECT_GE(writes.last_write_to({i * 100 + 9, i * 100 + 50}), Tick{i});
  EXPECT_EQ(writes.last_write_to({5000, 6000}), Tick::none);
}
