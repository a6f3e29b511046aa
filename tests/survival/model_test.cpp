// Random programs: alone, on eight threads, and for long enough to show what grows.
#include <malloc.h>

#include <fstream>
#include <future>

#include "conformance/kernels.hpp"
#include "support/driver_double.hpp"
#include "survival/model.hpp"

namespace {

struct Usage {
  std::size_t resident = 0;
  std::size_t descriptors = 0;
  std::size_t driver_events = 0;  // only a driver double tells

  static Usage now() {
    Usage usage;
    malloc_trim(0);
    std::ifstream("/proc/self/statm") >> usage.resident >> usage.resident;
    usage.resident *= page;
    usage.descriptors =
        static_cast<std::size_t>(std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {}));
    if (auto* const counts = OPEN_DRIVER_DOUBLE(counts)) usage.driver_events = counts().events;
    return usage;
  }
};

/// Compares the last fifth of the rounds with the second. The least of several samples leaves out work in flight.
void expect_flat(std::size_t rounds, const std::function<void(std::size_t)>& round) {
  constexpr std::size_t samples = 10;
  std::array<Usage, 5> least;
  std::size_t done = 0;
  for (Usage& usage : least) {
    for (std::size_t sample = 0; sample < samples; ++sample) {
      for (std::size_t i = 0; i < rounds / samples / least.size(); ++i) round(done++);
      const Usage now = Usage::now();
      if (sample == 0 || now.resident < usage.resident) usage.resident = now.resident;
      if (sample == 0 || now.driver_events < usage.driver_events) usage.driver_events = now.driver_events;
      usage.descriptors = now.descriptors;
    }
  }
  const auto& [before, after] = std::tie(least[1], least[4]);
  std::cout << "resident KiB: " << before.resident / kib << " to " << after.resident / kib
            << "; descriptors: " << before.descriptors << " to " << after.descriptors
            << "; driver events: " << before.driver_events << " to " << after.driver_events << '\n';
  EXPECT_LE(after.resident, before.resident + 2 * mib);
  EXPECT_EQ(after.descriptors, before.descriptors);
  EXPECT_LE(after.driver_events, before.driver_events + 64);
}

using Soak = EveryDevice;

}  // namespace

TEST(Model, RandomProgramsGiveNoWrongByte) {
  constexpr std::size_t program_length = 2000;
  constexpr std::array ways{mf::sim::Sharing::none, mf::sim::Sharing::coherent, mf::sim::Sharing::private_copy};
  const std::vector<mf::Device> devices = devices_to_mix();
  const std::size_t operations = operations_to_run(30'000);
  for (std::size_t done = 0, seed = test_seed(); done < operations; done += program_length, ++seed) {
    if (devices[0].info().backend == mf::Backend::sim) {
      mf::sim::configure(devices[0], {.sharing = ways[seed % ways.size()], .checks = mf::sim::Checks::strict});
    }
    SCOPED_TRACE("MEMFERRY_TEST_SEED=" + std::to_string(seed));
    Model model({devices, seed});
    ASSERT_NO_THROW({
      for (std::size_t step = 0; step < program_length; ++step) model.random_step();
      model.verify_all();
    });
  }
}

TEST(Threads, EightShareDevicesStreamsAndBuffers) {
  constexpr std::size_t threads = 8;
  const std::vector<mf::Device> devices = devices_to_mix();
  const std::vector streams{devices[0].stream(), devices[1].stream(), devices.back().stream(), devices[0].stream()};
  const auto shared = devices[0].allocate<Byte>(threads * page);
  const Bytes constant_bytes = random_bytes(page);
  const auto constant = devices[0].allocate<Byte>(page);
  streams[0].copy(constant_bytes, constant);
  streams[0].sync();

  const auto run = [&](std::size_t thread) {
    // Half of them also make and drop streams of their own.
    Model model({devices, test_seed() + thread, 100 * kib, thread % 2 == 0 ? streams : std::vector<mf::Stream>(),
                 shared.slice(thread * page, page)});
    for (std::size_t step = 0; step < operations_to_run(16'000) / threads; ++step) {
      model.random_step();
      if (step % 50 != 0) continue;
      constant.set_label("read by thread " + std::to_string(thread));
      EXPECT_TRUE(same_bytes(download(mf::Device::open().stream(), constant), constant_bytes));
    }
    model.verify_all();
  };
  std::vector<std::future<void>> running;
  running.reserve(threads);
  for (std::size_t thread = 0; thread < threads; ++thread)
    running.push_back(std::async(std::launch::async, run, thread));
  for (std::future<void>& each : running) EXPECT_NO_THROW(each.get());
}

TEST_F(Soak, AStreamThatIsNeverSynchronisedStaysFlat) {
  constexpr std::size_t operations_in_round = 10;
  const mf::Kernel add_amount = kernels::add_amount();
  const kernels::Words words = kernels::ramp(16);
  const auto pinned = device.allocate<kernels::Word>(words.size(), mf::Memory::pinned);
  const auto sums = kernels::upload(stream, words);
  const mf::Stream follower = device.stream();
  expect_flat(operations_to_run(1'000'000) / operations_in_round, [&](std::size_t round) {
    const auto input = stream.allocate<kernels::Word>(words.size() + round % 100).first(words.size());
    input.set_label("input");
    stream.fill(input, 1);
    const auto lent = std::make_shared<kernels::Words>(words);
    stream.copy(round % 8 == 0 ? device.pin(*lent, lent) : device.borrow(*lent, lent), input);
    stream.copy(words, input);
    stream.launch(add_amount, words.size(), kernels::Word{16}, input, sums, static_cast<kernels::Word>(round));
    stream.copy(sums, pinned);
    follower.wait(stream.record());
  });
  follower.sync();
  EXPECT_EQ(pinned.span().back() - pinned.span().front(), 15U);
}

TEST_F(Soak, RandomProgramsStayFlat) {
  constexpr std::size_t program_length = 200;
  const std::vector<mf::Device> devices = devices_to_mix();
  for (const mf::Device& each : devices) each.set_limits({.device_bytes = 8 * mib, .pinned_bytes = 8 * mib});
  expect_flat(operations_to_run(40'000) / program_length, [&](std::size_t round) {
    Model model({devices, test_seed() + round, 8 * kib});
    for (std::size_t step = 0; step < program_length; ++step) model.random_step();
    model.recover();
  });
}
