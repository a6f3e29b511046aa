// Copies between host memory and a buffer that is already in use.
#include "bare_copy.hpp"
#include "bench_run.hpp"
#include "host_memory.hpp"

namespace cli {
namespace {

/// One side's way to copy in one direction.
struct Way {
  std::string name;
  std::function<void()> once;
  sampling::Sampler sample;
};

/// Keeps the type of `copy` inside the timed loop, where a call through std::function would show at 8 bytes.
template <class Copy>
Way way_of(std::string name, const Copy& copy) {
  return {std::move(name), copy, sampling::looped(copy)};
}

struct Side {
  Bytes host;
  std::array<Way, 2> ways;            // by Direction
  std::array<mf::Route, 2> routes{};  // of memferry's sides

  const Way& way(Direction direction) const { return ways[static_cast<std::size_t>(direction)]; }
};

/// `host` is a span or a pinned Buffer.
template <class Host>
Side memferry_side(const mf::Stream& stream, Bytes bytes, const Host& host, const mf::Buffer<std::byte>& buffer,
                   mf::CopyOptions options = {}) {
  const auto upload = [=] {
    const mf::Route route = stream.copy(host, buffer, options).route;
    stream.sync();
    return route;
  };
  const auto download = [=] {
    const mf::Route route = stream.copy(buffer, host, options).route;
    if constexpr (!mf::HostRange<Host>) stream.sync();
    return route;
  };
  return {bytes, {way_of("memferry", upload), way_of("memferry", download)}, {upload(), download()}};
}

Side plain_side(const PlainDriver& driver, Bytes host, PlainBuffer& buffer) {
  buffer.upload(host);
  return {host,
          {way_of(driver.upload_calls(), [host, &buffer] { buffer.upload(host); }),
           way_of(driver.download_calls(), [host, &buffer] { buffer.download(host); })}};
}

/// The method is chosen on samples of its own: the best of several medians would be luckier than memferry's one.
Way bare_way(Bytes to, ConstBytes from) {
  const auto seconds_with = [=](BareMethod method) {
    BareCopier copier(method);
    return sampling::looped([&] { copier.copy(to, from); })();
  };
  const BareMethod best = fastest_bare_method(seconds_with);
  return {best.description(), [=] { BareCopier(best).copy(to, from); }, [=] { return seconds_with(best); }};
}

/// Sides that are sampled in the same rounds, and the pairs of them that make rows.
class Contest {
 public:
  explicit Contest(BenchRun& run) : run_(run) {}

  std::size_t enter(Side side) {
    sides_.push_back(std::move(side));
    return sides_.size() - 1;
  }
  void compare(Work work, std::size_t memferry, std::size_t baseline) { pairs_.push_back({work, memferry, baseline}); }

  void hold() {
    for (const Direction direction : {Direction::upload, Direction::download}) add_rows(direction);
    for (const Side& side : sides_) {
      const std::uint64_t seed = run_.fresh_data(side.host);
      side.way(Direction::upload).once();
      run_.verify(side.way(Direction::upload).name, seed, side.host, side.way(Direction::download).once);
    }
  }

 private:
  struct Pair {
    Work work;
    std::size_t memferry;
    std::size_t baseline;
  };

  void add_rows(Direction direction) {
    std::vector<sampling::Sampler> rivals;
    rivals.reserve(sides_.size());
    for (const Side& side : sides_) rivals.push_back(side.way(direction).sample);
    const std::vector<sampling::Summary> times = sampling::interleave(rivals, run_.timed ? run_.options.samples : 0);
    for (const Pair& pair : pairs_) {
      const Side& ours = sides_[pair.memferry];
      Row row{pair.work,
              direction,
              ours.host.size(),
              ours.routes[static_cast<std::size_t>(direction)],
              sides_[pair.baseline].way(direction).name,
              {}};
      if (run_.timed) row.times = RowTimes{times[pair.memferry], times[pair.baseline]};
      run_.result.rows.push_back(std::move(row));
    }
  }

  BenchRun& run_;
  std::vector<Side> sides_;
  std::vector<Pair> pairs_;
};

}  // namespace

void measure_pageable(BenchRun& run, std::size_t bytes) {
  const bool pageable = run.wants(Work::pageable);
  const bool staged = run.wants(Work::staged) && bytes >= large_from;
  const bool bare = run.wants(Work::bare) && bytes >= large_from;
  const bool link = run.wants(Work::link) && bytes >= large_from;
  if (!pageable && !staged && !bare && !link) return;
  run.announce(pageable ? Work::pageable : staged ? Work::staged : bare ? Work::bare : Work::link, bytes);

  const HeapBytes heap(bytes);
  const Bytes host = heap.span();
  run.fresh_data(host);
  const mf::Buffer<std::byte> buffer = run.device.allocate<std::byte>(bytes);
  const std::unique_ptr<PlainBuffer> plain_buffer = run.plain->allocate(bytes);
  const HugePages pages(bare ? bytes : 0);
  const std::shared_ptr<std::byte> plain_pinned = link ? run.plain->allocate_pinned(bytes) : nullptr;

  Contest contest(run);
  const std::size_t ours = contest.enter(memferry_side(run.stream, host, host, buffer));
  const std::size_t plain = contest.enter(plain_side(*run.plain, host, *plain_buffer));
  if (pageable) contest.compare(Work::pageable, ours, plain);
  if (link) {
    const Bytes pinned(plain_pinned.get(), bytes);
    run.fresh_data(pinned);
    contest.compare(Work::link, ours, contest.enter(plain_side(*run.plain, pinned, *plain_buffer)));
  }
  if (staged && can_stage(run.stream, host, buffer)) {
    const mf::CopyOptions forced{.route = mf::Route::staged};
    contest.compare(Work::staged, contest.enter(memferry_side(run.stream, host, host, buffer, forced)), plain);
  } else if (staged) {
    run.drop(Work::staged, bytes, "the device or its limits rule out the staged route");
  }
  if (bare) {
    contest.compare(Work::bare, ours,
                    contest.enter({host, {bare_way(pages.span(), host), bare_way(host, pages.span())}}));
  }
  contest.hold();
}

void measure_pinned(BenchRun& run, std::size_t bytes) {
  run.announce(Work::pinned, bytes);
  mf::Buffer<std::byte> pinned;
  try {
    pinned = run.device.allocate<std::byte>(bytes, mf::Memory::pinned);
  } catch (const mf::Error& error) {
    if (error.code() != mf::ErrorCode::over_budget && error.code() != mf::ErrorCode::out_of_memory) throw;
    run.result.skipped.push_back({Work::pinned, bytes, error.what()});
    return;
  }
  const mf::Buffer<std::byte> buffer = run.device.allocate<std::byte>(bytes);
  const std::shared_ptr<std::byte> plain_pinned = run.plain->allocate_pinned(bytes);
  const Bytes plain_host(plain_pinned.get(), bytes);
  const std::unique_ptr<PlainBuffer> plain_buffer = run.plain->allocate(bytes);
  run.fresh_data(pinned.span());
  run.fresh_data(plain_host);

  Contest contest(run);
  const std::size_t ours = contest.enter(memferry_side(run.stream, pinned.span(), pinned, buffer));
  contest.compare(Work::pinned, ours, contest.enter(plain_side(*run.plain, plain_host, *plain_buffer)));
  contest.hold();
}

}  // namespace cli
