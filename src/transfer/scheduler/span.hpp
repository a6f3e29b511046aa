// What a client tells the scheduler: its transfer as a sequence of spans, each of a few steps.
#pragma once

#include <functional>

#include "base/cpu/thread_pool.hpp"
#include "device/stream.hpp"

namespace mfy {

/// One thing that happens to a span's bytes: tasks for the host's threads, or commands for a device. It may point into
/// its source, which outlives it, and holds no reference of its own.
struct Step {
  /// `tasks` has count() and a call operator. They call no driver.
  template <class Tasks>
  static Step on_host(Workers workers, Tasks tasks) {
    const Size count = tasks.count();
    return {nullptr, workers, count, std::move(tasks)};
  }
  /// One task for an I/O thread, which begins only when all earlier spans have ended.
  template <class Work>
  static Step in_turn(Work work) {
    return {nullptr, Workers::io, 1, [work = std::move(work)](Size) { work(); }, true};
  }
  /// `submit()` queues commands on `stream`, and does not wait.
  template <class Submit>
  static Step on_device(Stream& stream, Submit submit) {
    return {&stream, Workers::cpu, 1, [submit = std::move(submit)](Size) { submit(); }};
  }

  Stream* stream = nullptr;  // null for the host
  Workers workers = Workers::cpu;
  Size tasks = 0;
  std::function<void(Size)> run;
  bool waits_its_turn = false;
  Size widest = unlimited;  // as TaskBatch has it
};

/// Each step begins when the one before it has ended. The steps of different spans overlap.
struct Span {
  Size bytes = 0;  // how far it brings the transfer
  std::vector<Step> steps;
};

/// Makes spans as they are needed.
class SpanSource {
 public:
  /// The spans' staging memory comes from the ring of that stream's device. Null if they need none.
  explicit SpanSource(Stream* staged_for) : staging_stream(staged_for) {}
  SpanSource(const SpanSource&) = delete;
  SpanSource& operator=(const SpanSource&) = delete;
  virtual ~SpanSource() = default;

  virtual bool done() const = 0;
  /// What the next span would like. It may get less, but no less than StagingRing::least_lease or this.
  virtual Size staging_wanted() const = 0;
  /// Each span costs several commands, so it does without the short rest of a slot while it can.
  virtual bool has_costly_spans() const { return false; }
  virtual Span next(std::span<std::byte> staging) = 0;

  Stream* const staging_stream;
};

/// Work that moves none of the transfer's bytes.
class OneStep final : public SpanSource {
 public:
  explicit OneStep(Step step) : SpanSource(nullptr), steps_{std::move(step)} {}

  bool done() const override { return steps_.empty(); }
  Size staging_wanted() const override { return 0; }
  Span next(std::span<std::byte>) override { return {0, std::exchange(steps_, {})}; }

 private:
  std::vector<Step> steps_;
};

/// Several as one, so that the threads do not run dry between them. None is done, or needs staging memory.
class JoinedSpans final : public SpanSource {
 public:
  explicit JoinedSpans(std::vector<std::unique_ptr<SpanSource>> sources)
      : SpanSource(nullptr), sources_(std::move(sources)) {}

  bool done() const override { return at_ == sources_.size(); }
  Size staging_wanted() const override { return 0; }
  Span next(std::span<std::byte> staging) override {
    Span span = sources_[at_]->next(staging);
    if (sources_[at_]->done()) ++at_;
    return span;
  }

 private:
  std::vector<std::unique_ptr<SpanSource>> sources_;
  Size at_ = 0;
};

}  // namespace mfy
