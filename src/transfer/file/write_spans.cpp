#include "transfer/file/write_spans.hpp"

#include "base/cpu/cpu_copy.hpp"
#include "transfer/file/file_steps.hpp"

namespace mfy {
namespace {

// Tasks end on multiples of their size in the sink, so that no two share a huge page of memory or of the page cache.
constexpr Size file_task = huge_page_size;
constexpr Size memory_task = 512 * kib;
// Most file systems let one thread at a time into a file, and the others would only sleep on its lock.
constexpr Size most_writers = 8;

using Parts = std::vector<std::span<const std::byte>>;

/// The writes of one span.
class WriteTasks {
 public:
  WriteTasks(const Sink& sink, Size at, const Parts& parts) : sink_(&sink) {
    const Size task_bytes = sink.workers == Workers::io ? file_task : memory_task;
    Size offset = sink.offset + at;
    for (std::span<const std::byte> rest : parts) {
      while (!rest.empty()) {
        if (tasks_.empty() || offset % task_bytes == 0) tasks_.push_back({offset, {}});
        const Size count = std::min<Size>(rest.size(), task_bytes - offset % task_bytes);
        tasks_.back().parts.push_back(rest.first(count));
        rest = rest.subspan(count);
        offset += count;
      }
    }
  }

  Size count() const { return tasks_.size(); }
  void operator()(Size task) const { sink_->write(tasks_[task].offset, tasks_[task].parts); }

 private:
  struct Task {
    Size offset;
    Parts parts;
  };

  const Sink* sink_;
  std::vector<Task> tasks_;
};

/// `at` is how far into the sink. The step points to that.
Step write_step(const Sink& sink, Size at, const Parts& parts) {
  WriteTasks tasks(sink, at, parts);
  if (!sink.is_sequential) {
    Step step = Step::on_host(sink.workers, std::move(tasks));
    step.widest = most_writers;
    return step;
  }
  return Step::in_turn([tasks = std::move(tasks)] {
    for (Size task = 0; task < tasks.count(); ++task) tasks(task);
  });
}

/// Small sources share a span, and so a wait and a write.
class WriteSpans final : public SpanSource {
 public:
  WriteSpans(Stream* staged_for, std::vector<Endpoint> sources, Sink sink)
      : SpanSource(staged_for), sources_(std::move(sources)), sink_(std::move(sink)) {
    for (const Endpoint& end : sources_) total_ += end.size();
  }

  bool done() const override { return rest_.empty(); }
  Size staging_wanted() const override { return std::min(span_bytes(total_, taken_), total_ - taken_); }

  Span next(std::span<std::byte> staging) override {
    const Size in_place = span_in_place - (sink_.offset + taken_) % file_task;
    Span span{staging_stream ? staging.size() : std::min(in_place, total_ - taken_), {}};
    std::vector<Endpoints> downloads;
    Parts parts;
    for (Size used = 0; used < span.bytes;) {
      const Endpoint end = rest_.front().part(into_, std::min(rest_.front().size() - into_, span.bytes - used));
      if (staging_stream) {
        downloads.push_back({end, Endpoint::of_staging(staging.data() + used, end.size())});
      } else {
        parts.emplace_back(end.slice.allocation ? end.slice.host() : end.host, end.size());
      }
      used += end.size();
      into_ = (into_ + end.size()) % rest_.front().size();
      if (into_ == 0) rest_ = rest_.subspan(1);
    }
    if (staging_stream) {
      span.steps.push_back(copy_step(*staging_stream, std::move(downloads)));
      parts.emplace_back(staging);
    }
    span.steps.push_back(write_step(sink_, taken_, parts));
    taken_ += span.bytes;
    return span;
  }

 private:
  const std::vector<Endpoint> sources_;
  const Sink sink_;
  std::span<const Endpoint> rest_ = sources_;
  Size into_ = 0;  // the first of them
  Size total_ = 0;
  Size taken_ = 0;
};

}  // namespace

Sink Sink::of(const FileWriter& file, bool is_sequential) {
  return {file.path(), [&file](Size offset, ByteParts parts) { file.write(offset, parts); }, 0, is_sequential};
}

Sink Sink::of(std::string_view path, std::byte* memory, Size whole) {
  const auto copy = [memory, streams = whole >= streaming_from](Size offset, ByteParts parts) {
    for (const auto& part : parts) {
      run_copier(part.size(), streams)(memory + offset, part.data(), part.size());
      offset += part.size();
    }
  };
  return {.path = path, .write = copy, .workers = Workers::cpu};
}

std::unique_ptr<SpanSource> write_spans(Stream* staged_for, std::vector<Endpoint> sources, Sink sink) {
  return std::make_unique<WriteSpans>(staged_for, std::move(sources), std::move(sink));
}

std::unique_ptr<SpanSource> rearranged_write_spans(Stream& stream, const Slice& from, const Strides& strides,
                                                   Sink sink) {
  const Rearranger tensor(stream, source, from, strides);
  const auto make_steps = [tensor, sink = std::move(sink)](const Strides& part, Size at, std::byte* staging) {
    std::vector<Step> steps;
    tensor.add_steps(steps, part, staging);
    steps.push_back(write_step(sink, at, {{staging, part.bytes()}}));
    return steps;
  };
  return std::make_unique<StridedSpans>(strides.ordered_by(destination), &stream, tensor.largest_span(), make_steps,
                                        tensor.copies());
}

}  // namespace mfy
