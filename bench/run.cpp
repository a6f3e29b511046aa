#include "run.hpp"

#include <cstdio>
#include <future>
#include <iomanip>
#include <latch>
#include <random>
#include <sstream>

namespace bench {
namespace {

std::string fixed(double value, int decimals) {
  std::ostringstream out;
  out << std::fixed << std::setprecision(decimals) << value;
  return out.str();
}

std::string describe(const Timing& timing) {
  constexpr std::array units{"ns", "us", "ms", "s"};
  double value = timing.seconds.median * 1e9;
  std::size_t unit = 0;
  for (; value >= 1000 && unit + 1 < units.size(); ++unit) value /= 1000;
  return timing.name + " " + fixed(value, value < 10 ? 2 : 1) + " " + units[unit] + " +-" +
         fixed(100 * timing.seconds.spread(), 0) + "%";
}

void print(std::string_view work, const std::string& ours, const std::string& peer = {},
           const std::string& result = {}) {
  std::printf("  %-34s %-30s %-36s %s\n", std::string(work).c_str(), ours.c_str(), peer.c_str(), result.c_str());
  std::fflush(stdout);
}

}  // namespace

void Run::begin(std::string_view title, const mf::Device& device) {
  const mf::DeviceInfo info = device.info();
  timed_ = info.kind != mf::DeviceKind::simulated && info.model.find("driver double") == std::string::npos;
  std::printf("\n%s, on %s (%s; %s)\n", std::string(title).c_str(), info.name.c_str(), info.model.c_str(),
              info.driver.c_str());
}

void Run::begin_on_host(std::string_view title, const mf::Device& device) {
  begin(title, device);
  timed_ = true;
}

void Run::begin_on_timed_link(std::string_view title) {
  timed_ = true;
  std::printf("\n%s, over sim's link, which only keeps time\n", std::string(title).c_str());
}

const char* Run::verdict(bool met) const { return quick_ ? "" : met ? ": met" : ": MISSED"; }

void Run::compare(std::string_view work, const Timing& ours, const Timing& peer, Target target) const {
  if (!timed_) return print(work, "verified; a simulated device has no speed");
  const bool is_cost = target.kind == Target::Kind::cost;
  const double ratio = is_cost ? ours.seconds.median / peer.seconds.median : peer.seconds.median / ours.seconds.median;
  std::string result = fixed(ratio, 2) + (is_cost ? "x the cost" : "x the speed");
  if (target.bound != 0) {
    result += (is_cost ? ", target at most " : ", target at least ") + fixed(target.bound, 2) +
              verdict(is_cost ? ratio <= target.bound : ratio >= target.bound);
  }
  print(work, describe(ours), describe(peer), result);
}

void Run::count(std::string_view work, double value, std::string_view unit, std::optional<double> most) const {
  print(work, fixed(value, 3).append(unit), {},
        most ? ("target at most " + fixed(*most, 2)).append(unit) + verdict(value <= *most) : "");
}

void skip(std::string_view work, std::string_view why) { print(work, std::string("skipped: ").append(why)); }

void verify(bool holds, const char* what) {
  if (!holds) throw std::runtime_error(std::string("this does not hold: ") + what);
}

std::string size_name(std::size_t bytes) {
  constexpr std::array units{" B", " KiB", " MiB", " GiB"};
  std::size_t unit = 0;
  for (; bytes % kib == 0 && unit + 1 < units.size(); ++unit) bytes /= kib;
  return std::to_string(bytes) + units[unit];
}

void randomise(std::span<std::uint32_t> words, std::uint64_t seed) {
  std::mt19937_64 random(seed);
  for (std::uint32_t& word : words) word = static_cast<std::uint32_t>(random());
}

std::vector<std::byte> random_bytes(std::size_t count, std::uint64_t seed) {
  std::mt19937_64 random(seed);
  std::vector<std::byte> bytes(count);
  for (std::size_t at = 0; at < count; at += sizeof seed) {
    const std::uint64_t word = random();
    std::memcpy(&bytes[at], &word, std::min(sizeof word, count - at));
  }
  return bytes;
}

double seconds_on_threads(unsigned threads, const std::function<std::function<void()>(unsigned)>& prepare) {
  std::latch prepared(threads);
  std::latch finished(threads);
  std::atomic<unsigned> awake{0};
  const auto take_part = [&](unsigned index) {
    std::function<void()> work;
    std::exception_ptr failure;
    // A thread that fails still keeps its appointments, or the others would wait for ever.
    const auto guarded = [&](const auto& step) {
      try {
        if (!failure) step();
      } catch (...) {
        failure = std::current_exception();
      }
    };
    guarded([&] { work = prepare(index); });
    prepared.arrive_and_wait();
    // Waking up can take as long as a short sample, which would then run alone.
    for (++awake; awake < threads;) std::this_thread::yield();
    const double seconds = sampling::seconds_of([&] { guarded(work); });
    finished.arrive_and_wait();
    if (failure) std::rethrow_exception(failure);
    return seconds;
  };
  std::vector<std::future<double>> results(threads);
  for (unsigned index = 0; index < threads; ++index) results[index] = std::async(std::launch::async, take_part, index);
  double slowest = 0;
  for (auto& result : results) slowest = std::max(slowest, result.get());
  return slowest;
}

}  // namespace bench
