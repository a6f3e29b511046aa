// The scheduler, over sim's link. In timed runs that link only keeps time and costs no CPU, as a card's copy engines
// cost none. So these figures show how fast the host's half is and how well the halves overlap, never a GPU's speed.
#include <unistd.h>

#include <cstdio>
#include <memferry/sim.hpp>
#include <thread>

#include "bare_copy.hpp"
#include "host_memory.hpp"
#include "run.hpp"

namespace bench {
namespace {

using namespace std::chrono_literals;
using cli::Bytes;

enum class Way { up, down };
constexpr std::array both_ways{Way::up, Way::down};
std::string name_of(Way way) { return way == Way::up ? "up" : "down"; }

// About what a card takes to begin a copy.
constexpr std::chrono::nanoseconds link_latency = 5us;

/// A caller with its own stream, host memory and buffer, on one of sim's devices.
class Caller {
 public:
  Caller(const char* device, Bytes host)
      : stream_(mf::Device::open(device).stream()), host_(host), buffer_(stream_.allocate<std::byte>(host.size())) {}

  /// By default the link takes no time.
  void time_link(double bytes_per_second = 0) const {
    const mf::sim::Link instant{.keeps_time_only = true};
    set_link(bytes_per_second == 0 ? instant
                                   : mf::sim::Link{static_cast<std::size_t>(bytes_per_second), link_latency, true});
  }

  void copy(Way way, mf::Route route = mf::Route::none) const {
    way == Way::up ? stream_.copy(host_, buffer_, {route}) : stream_.copy(buffer_, host_, {route});
  }
  void copy_and_sync(Way way, mf::Route route = mf::Route::none) const {
    copy(way, route);
    stream_.sync();
  }
  mf::Request start(Way way) const {
    return way == Way::up ? stream_.start_copy(host_, buffer_) : stream_.start_copy(buffer_, host_);
  }
  sampling::Sampler sampler(Way way, mf::Route route = mf::Route::none) const {
    return sampling::looped([=, this] { copy_and_sync(way, route); });
  }
  double host_rate(Way way) const {
    time_link();
    return static_cast<double>(host_.size()) / sampling::interleave({sampler(way)}, 5)[0].median;
  }

  /// The second run: the same link moves the bytes, in the call and in the background.
  void verify_round_trip(double bytes_per_second) const {
    set_link({static_cast<std::size_t>(bytes_per_second), link_latency});
    for (const bool in_background : {false, true}) {
      const std::uint64_t seed = host_.size() + (in_background ? 1 : 0);
      cli::randomise(host_, seed);
      in_background ? static_cast<void>(start(Way::up).wait()) : copy_and_sync(Way::up);
      std::ranges::fill(host_, std::byte{0});
      in_background ? static_cast<void>(start(Way::down).wait()) : copy_and_sync(Way::down);
      verify(!cli::first_difference(host_, seed), "the bytes come back over the link");
    }
  }

 private:
  void set_link(mf::sim::Link link) const {
    stream_.sync();
    mf::sim::configure(stream_.device(), {.checks = mf::sim::Checks::off, .link = link});
  }

  mf::Stream stream_;
  Bytes host_;
  mf::Buffer<std::byte> buffer_;
};

/// The peer moves the same memory through a ring of huge pages, of whichever size is faster.
void host_half(const Run& run, Bytes host) {
  const Caller caller("sim:0", host);
  const cli::HugePages ring(16 * mib);
  caller.time_link();
  for (const Way way : both_ways) {
    std::vector<sampling::Sampler> rivals{caller.sampler(way)};
    std::vector<std::string> names{"memferry"};
    for (const std::size_t part : {4 * mib, 16 * mib}) {
      const auto seconds_with = [=, slot = ring.span().first(part)](cli::BareMethod method) {
        cli::BareCopier copier(method);
        return sampling::seconds_of([&] {
          for (std::size_t at = 0; at < host.size(); at += part) {
            way == Way::up ? copier.copy(slot, host.subspan(at, part)) : copier.copy(host.subspan(at, part), slot);
          }
        });
      };
      const cli::BareMethod best = cli::fastest_bare_method(seconds_with);
      rivals.emplace_back([=] { return seconds_with(best); });
      names.push_back(std::string(best.non_temporal ? "streamed" : "memcpy") + ", " + size_name(part) + " ring");
    }
    const auto times = sampling::interleave(rivals, run.rounds());
    const std::size_t peer = times[1].median < times[2].median ? 1 : 2;
    run.compare((way == Way::up ? "fill the ring, " : "drain the ring, ") + size_name(host.size()),
                {names[0], times[0]}, {names[peer], times[peer]}, speedup_of(0.95));
  }
}

void overlap(const Run& run, Bytes host) {
  const Caller alone("sim:0", host);
  const Caller linked("sim:1", host);
  double rate = 0;
  for (const Way way : both_ways) {
    rate = alone.host_rate(way);
    linked.time_link(rate);
    const auto times = sampling::interleave(
        {linked.sampler(way), alone.sampler(way), linked.sampler(way, mf::Route::driver)}, run.rounds());
    const bool host_is_slower = times[1].median > times[2].median;
    run.compare(size_name(host.size()) + " " + name_of(way) + ", over the link", {"both", times[0]},
                {host_is_slower ? "the host alone" : "the link alone", times[host_is_slower ? 1 : 2]},
                cost_within(1.15));
  }
  linked.verify_round_trip(rate);
}

/// Each of the two moves half of what the one does. The link is as fast as the host is for one.
void two_callers(const Run& run, Bytes host) {
  const Caller one("sim:0", host);
  const std::array two{Caller("sim:0", host.first(host.size() / 2)), Caller("sim:0", host.last(host.size() / 2))};
  const double rate = std::max(one.host_rate(Way::up), one.host_rate(Way::down));
  one.time_link(rate);
  for (const std::array ways : {std::array{Way::up, Way::up}, {Way::down, Way::down}, {Way::up, Way::down}}) {
    std::vector<double> lags;
    const auto together = [&] {
      std::array<double, 2> each{};
      const double seconds = seconds_on_threads(2, [&](unsigned i) {
        return [&, i] { each[i] = sampling::seconds_of([&] { two[i].copy_and_sync(ways[i]); }); };
      });
      lags.push_back(std::ranges::max(each) / std::ranges::min(each));
      return seconds;
    };
    const auto in_turn = [&] {
      return sampling::seconds_of([&] {
        for (const unsigned i : {0U, 1U}) two[i].copy_and_sync(ways[i]);
      });
    };
    const auto times = sampling::interleave({together, in_turn}, run.rounds());
    run.compare("two callers, " + name_of(ways[0]) + " and " + name_of(ways[1]), {"at once", times[0]},
                {"one after the other", times[1]}, speedup_of(0.95));
    // A caller that had to wait for the other would take twice as long.
    run.count("  the later's time over the other's", sampling::summarise(lags).median, "x", 1.5);
  }
  one.verify_round_trip(rate);
}

void settle(const mf::Request& request) {
  try {
    request.wait();
  } catch (const mf::Error& error) {
    if (error.code() != mf::ErrorCode::cancelled) throw;
  }
}

void beside_a_job(const Run& run, Bytes host) {
  const Caller large("sim:0", host);
  std::vector<std::byte> page = random_bytes(4 * kib, 1);
  const Caller small("sim:0", page);
  const double rate = large.host_rate(Way::up);
  large.time_link(rate);
  for (const Way way : both_ways) {
    const auto median_call = [&](const auto& goes_on) {
      std::vector<double> calls;
      do {
        calls.push_back(sampling::seconds_of([&] { small.copy(way); }));
        std::this_thread::sleep_for(100us);
      } while (goes_on(calls.size()));
      small.copy_and_sync(way);
      return sampling::summarise(calls).median;
    };
    const auto busy = [&] {
      const mf::Request job = large.start(Way::up);
      return median_call([&](std::size_t) { return !job.ready(); });
    };
    const auto idle = [&] { return median_call([](std::size_t calls) { return calls < 100; }); };
    const auto times = sampling::interleave({busy, idle}, run.rounds());
    run.compare("4 KiB " + name_of(way) + ", beside " + size_name(host.size()) + " up", {"beside it", times[0]},
                {"idle", times[1]}, cost_within(2));
  }
  // The progress thread is asleep. A job that runs to its end also leaves nothing of the library in any cache.
  const auto start_after = [&](bool whole_job) {
    return [&, whole_job] {
      const mf::Request earlier = large.start(Way::up);
      if (!whole_job) earlier.cancel();
      settle(earlier);
      std::this_thread::sleep_for(1ms);
      mf::Request job;
      const double seconds = sampling::seconds_of([&] { job = large.start(Way::up); });
      job.cancel();
      settle(job);
      return seconds;
    };
  };
  const auto holds = sampling::interleave({start_after(false), start_after(true)}, run.rounds());
  run.count("start_copy of " + size_name(host.size()) + " holds for", 1e6 * holds[0].median, " us", 50);
  run.count("  the same, with cold caches", 1e6 * holds[1].median, " us", 50);
  small.verify_round_trip(rate);
}

/// In new processes, since OpenMP binds the main thread when its runtime is loaded.
void under_openmp(const Run& run, std::size_t bytes) {
  const auto in_child = [&](const std::string& bind) {
    const std::string command = "LD_PRELOAD=libgomp.so.1 OMP_PROC_BIND=" + bind + " /proc/" + std::to_string(getpid()) +
                                "/exe " + std::string(one_upload_option) + " " + std::to_string(bytes);
    return [command] {
      // NOLINTNEXTLINE(bugprone-command-processor): the command has no text of the user's
      const std::unique_ptr<FILE, int (*)(FILE*)> child(popen(command.c_str(), "r"), pclose);
      std::array<char, 64> line{};
      verify(child && std::fgets(line.data(), line.size(), child.get()), "the child measures an upload");
      return std::stod(line.data());
    };
  };
  const auto times = sampling::interleave({in_child("true"), in_child("false")}, run.scaled(9, 1));
  run.compare(size_name(bytes) + " under OMP_PROC_BIND", {"true", times[0]}, {"false", times[1]}, speedup_of(0.95));
}

}  // namespace

double seconds_of_one_upload(std::size_t bytes) {
  const cli::HeapBytes host(bytes);
  cli::randomise(host.span(), 1);
  const Caller caller("sim:0", host.span());
  const double rate = caller.host_rate(Way::up);
  caller.verify_round_trip(rate);
  return static_cast<double>(bytes) / rate;
}

void scheduler_group(Run& run) {
  run.begin_on_timed_link("The scheduler");
  const cli::HeapBytes heap(run.scaled(gib, 16 * mib));
  const Bytes host = heap.span();
  cli::randomise(host, 1);
  const Bytes half = host.first(run.scaled(512 * mib, host.size()));
  host_half(run, half);
  for (std::size_t bytes = 4 * mib; bytes <= host.size(); bytes *= 4) overlap(run, host.first(bytes));
  two_callers(run, half);
  beside_a_job(run, host);
  under_openmp(run, half.size() / 2);
}

}  // namespace bench
