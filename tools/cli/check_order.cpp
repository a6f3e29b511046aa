// Cases for order: within a stream, between streams, and when memory is reused.
#include <algorithm>

#include "check_trial.hpp"

namespace cli {
namespace {

// Copies that last long enough for work that ignores its order to overtake them.
constexpr std::size_t slow_bytes = 4 * mib + 1;
constexpr int rounds = 4;

/// Queues work that keeps the stream busy for a while. It crosses the bus, since within its own memory a GPU copies
/// this much in less time than it takes to queue the copy.
void keep_busy(const mf::Stream& stream) {
  const Buffer landing = stream.device().allocate<std::byte>(2 * slow_bytes, mf::Memory::pinned);
  const Buffer ballast = stream.allocate<std::byte>(landing.size());
  stream.fill(ballast, std::byte{0});
  for (int i = 0; i < rounds; ++i) stream.copy(ballast, landing);
}

void small_copies_behind_queued_work(Trial& trial) {
  const Subject source = trial.subject(mf::Memory::device, slow_bytes);
  Subject destination = trial.subject(mf::Memory::device, slow_bytes);
  const Data tail = trial.random(9);
  keep_busy(trial.stream);
  trial.stream.copy(source.buffer, destination.buffer);
  trial.stream.copy(tail, destination.buffer.last(tail.size()));
  trial.stream.copy(tail, source.buffer.first(tail.size()));
  destination.expected = source.expected;
  put(tail, Bytes(destination.expected).last(tail.size()));
  trial.expect(destination, "small uploads after a large copy");
}

void relay_between_streams(Trial& trial) {
  std::vector<Subject> stations;
  for (int i = 0; i <= rounds; ++i) {
    stations.push_back(trial.subject(i % 3 == 0 ? mf::Memory::pinned : mf::Memory::device, slow_bytes));
  }
  const std::array streams{trial.device.stream(), trial.device.stream()};
  keep_busy(streams[0]);
  mf::Event arrived = streams[0].record();
  for (std::size_t leg = 0; leg + 1 < stations.size(); ++leg) {
    const mf::Stream& runner = streams[leg % 2];
    runner.wait(arrived);
    runner.copy(stations[leg].buffer, stations[leg + 1].buffer);
    arrived = runner.record();
  }
  trial.stream.wait(arrived);
  trial.expect({stations.back().buffer, stations.front().expected}, "a relay over two streams");
}

/// A driver that reads host memory when a copy is queued, and not when its turn comes, fails this.
void through_host_memory(Trial& trial) {
  for (const std::size_t size : {std::size_t{9}, mib + 1}) {
    const auto pinned = std::make_shared<Data>(trial.random(size));
    for (const Buffer& between : {trial.subject(mf::Memory::pinned, size).buffer, trial.device.pin(*pinned, pinned),
                                  trial.subject(mf::Memory::borrowed, size).buffer}) {
      const Subject source = trial.subject(mf::Memory::device, size);
      const Subject destination = trial.subject(mf::Memory::device, size);
      keep_busy(trial.stream);
      trial.stream.copy(source.buffer, between);
      trial.stream.copy(between, destination.buffer);
      trial.expect({destination.buffer, source.expected}, "a copy by way of " + name_of(between.memory()) + " memory");
    }
  }
}

void host_function_between_copies(Trial& trial) {
  Subject subject = trial.subject(mf::Memory::device, 4099);
  const Buffer landing = trial.subject(mf::Memory::pinned, subject.expected.size()).buffer;
  keep_busy(trial.stream);
  trial.stream.copy(subject.buffer, landing);
  trial.stream.call([landing] { std::ranges::reverse(landing.span()); });
  trial.stream.copy(landing, subject.buffer);
  std::ranges::reverse(subject.expected);
  trial.expect(subject, "a host function between two copies");
}

void host_waits_for_event(Trial& trial) {
  const Subject source = trial.subject(mf::Memory::device, slow_bytes);
  const Subject landing = trial.subject(mf::Memory::pinned, slow_bytes);
  const mf::Event start = trial.stream.record({.timed = true});
  keep_busy(trial.stream);
  trial.stream.copy(source.buffer, landing.buffer);
  const mf::Event end = trial.stream.record({.timed = true});
  end.wait();
  expect_same(landing.buffer.span(), source.expected, "pinned memory after its event");
  expect_that(start.ready() && end.ready(), "an event is not ready after a wait for it");
  expect_that(end.elapsed_since(start).count() >= 0, "time runs backwards between two events");
}

void reuse_after_drop(Trial& trial) {
  const mf::Stream other = trial.device.stream();
  for (int i = 0; i < rounds; ++i) {
    Subject dropped = trial.subject(mf::Memory::device, slow_bytes);
    const Subject kept = trial.subject(mf::Memory::device, slow_bytes);
    keep_busy(trial.stream);
    trial.stream.copy(dropped.buffer, kept.buffer);
    dropped.buffer = {};
    other.fill(other.allocate<std::byte>(slow_bytes), std::byte{0});
    other.sync();
    trial.expect({kept.buffer, dropped.expected}, "a copy from a buffer that was dropped while it was queued");
  }
}

}  // namespace

void add_order_cases(std::vector<Case>& cases) {
  cases.push_back({"order/within_a_stream", small_copies_behind_queued_work});
  cases.push_back({"order/between_streams", relay_between_streams});
  cases.push_back({"order/through_host_memory", through_host_memory});
  cases.push_back({"order/host_function", host_function_between_copies});
  cases.push_back({"order/host_waits_for_event", host_waits_for_event});
  cases.push_back({"order/reuse_after_drop", reuse_after_drop});
}

}  // namespace cli
