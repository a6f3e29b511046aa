#include "transfer/file/read_spans.hpp"

#include <cstring>
#include <map>

#include "transfer/file/file_steps.hpp"
#include "transfer/scheduler/converted_spans.hpp"

namespace mfy {
namespace {

// Both copies of this stay in the second-level cache.
constexpr Size compared_at_once = 256 * kib;
// From this size a direct read is worth the two blocks that aligning it may waste.
constexpr Size aligned_read_from = 64 * kib;

Size padding_before(const FileRead& read, const FileRead* before) {
  return before && read.follows_padding ? read.to.offset - before->to.offset - before->to.size : 0;
}

class ReadSpans final : public SpanSource {
 public:
  ReadSpans(Stream* staged_for, std::span<const FileRead> reads, Gathers& gathers, std::byte* mapped)
      : SpanSource(staged_for), reads_(reads.begin(), reads.end()), gathers_(gathers), mapped_(mapped) {
    const FileRead* before = nullptr;
    for (const FileRead& read : reads) total_ += read.to.size + padding_before(read, std::exchange(before, &read));
  }

  bool done() const override { return rest_.empty(); }
  Size staging_wanted() const override {
    return std::min(span_bytes(total_, taken_),
                    total_ - taken_ + (gathers_.cache.may_be_direct() ? 2 * direct_io_block : 0));
  }
  Span next(std::span<std::byte> staging) override { return staging_stream ? next_staged(staging) : next_in_place(); }

 private:
  void pass(Size bytes) {
    taken_ += bytes;
    into_ += bytes;
    if (into_ != rest_.front().to.size) return;
    const FileRead& passed = rest_.front();
    into_ = 0;
    rest_ = rest_.subspan(1);
    if (!rest_.empty()) taken_ += padding_before(rest_.front(), &passed);
  }

  Span next_in_place() {
    ReadTasks tasks(gathers_, std::min(total_ - taken_, span_in_place));
    Size bytes = 0;
    while (!done() && !tasks.is_full() && bytes < span_in_place) {
      const FileRead& read = rest_.front();
      std::byte* const to = (mapped_ ? mapped_ : read.to.host()) + into_;
      // Up to a huge page's end, so that the next span's tasks share none with this one's.
      const Size room = round_up(address_of(to) + span_in_place - bytes, huge_page_size) - address_of(to);
      const Size count = std::min(read.to.size - into_, round_up(room, FileRegion::grain));
      tasks.add(read.from, into_, count, to);
      bytes += count;
      pass(count);
    }
    Span span{bytes, {}};
    span.steps.push_back(Step::on_host(Workers::io, std::move(tasks)));
    return span;
  }

  /// Where the next bytes lie in the staging memory, and how many they are.
  struct Placement {
    Size start = 0;
    Size count = 0;
  };

  /// O_DIRECT takes only whole, aligned blocks, and a format aligns its tensors far less. So the blocks around the
  /// bytes go straight into the staging memory, and the upload starts at an offset.
  std::optional<Placement> read_whole_blocks(ReadTasks& tasks, std::span<std::byte> staging, Size used) {
    const FileRegion& region = rest_.front().from;
    const Size rest = rest_.front().to.size - into_;
    const Size first = round_up(address_of(staging.data()) + used, direct_io_block) - address_of(staging.data());
    if (!tasks.is_direct() || !region.repeats.empty() || region.swap != 0 || rest < aligned_read_from ||
        first + aligned_read_from > staging.size()) {
      return {};
    }
    const Size offset = region.offset + into_;
    const Size lead = offset % direct_io_block;
    const Size count = std::min(rest, round_down(staging.size() - first, direct_io_block) - lead);
    const FileRegion& whole =
        whole_files_.try_emplace(region.file, FileRegion{region.file, 0, region.file->size()}).first->second;
    const Size end = std::min(round_up(offset + count, direct_io_block), whole.run);
    tasks.add(whole, offset - lead, end - (offset - lead), staging.data() + first);
    return Placement{first + lead, count};
  }

  Span next_staged(std::span<std::byte> staging) {
    ReadTasks tasks(gathers_, staging.size());
    std::vector<Endpoints> uploads;
    Span span;
    bool may_join = false;
    for (Size used = 0; !done() && !tasks.is_full() && used < staging.size();) {
      const FileRead& read = rest_.front();
      const Slice* const last = may_join ? &uploads.back()[destination].slice : nullptr;
      const Size gap = last ? read.to.offset - last->offset - last->size : 0;
      const std::optional<Placement> in_blocks = read_whole_blocks(tasks, staging, used);
      const bool joins =
          !in_blocks && last && last->allocation == read.to.allocation && (gap == 0 || read.follows_padding);
      Placement place = in_blocks.value_or(Placement{std::min(used + (joins ? gap : 0), staging.size())});
      if (!in_blocks) {
        const Size rest = read.to.size - into_;
        const Size room = staging.size() - place.start;
        place.count = rest <= room ? rest : round_down(room, FileRegion::grain);
        if (place.count == 0) break;
        tasks.add(read.from, into_, place.count, staging.data() + place.start);
      }
      if (joins) {
        for (Endpoint& end : uploads.back()) end.slice.size += gap + place.count;
      } else {
        uploads.push_back({Endpoint::of_staging(staging.data() + place.start, place.count),
                           Endpoint::of(staging_stream->device(), read.to.part(into_, place.count))});
      }
      used = place.start + place.count;
      if (in_blocks) used = round_up(address_of(staging.data()) + used, direct_io_block) - address_of(staging.data());
      span.bytes += place.count;
      pass(place.count);
      if (into_ != 0) break;
      may_join = !in_blocks;
    }
    span.steps.push_back(Step::on_host(Workers::io, std::move(tasks)));
    span.steps.push_back(copy_step(*staging_stream, std::move(uploads)));
    return span;
  }

  const std::vector<FileRead> reads_;
  std::span<const FileRead> rest_ = reads_;
  Size into_ = 0;   // the first of them
  Size total_ = 0;  // with the padding between reads that join
  Size taken_ = 0;
  Gathers& gathers_;
  std::byte* const mapped_;
  std::map<const InputFile*, FileRegion> whole_files_;
};

/// Reads the start of each span's staging memory, in the order of the file, and then `add_steps(steps, part, staging)`.
template <class AddSteps>
std::unique_ptr<SpanSource> read_parts(Stream& stream, const FileRegion& from, Strides in_file_order, Size largest,
                                       Size copies, Gathers& gathers, const AddSteps& add_steps) {
  const auto make_steps = [add_steps, from, &gathers](const Strides& part, Size at, std::byte* staging) {
    ReadTasks tasks(gathers, part.bytes());
    tasks.add(from, at, part.bytes(), staging);
    std::vector<Step> steps{Step::on_host(Workers::io, std::move(tasks))};
    add_steps(steps, part, staging);
    return steps;
  };
  return std::make_unique<StridedSpans>(std::move(in_file_order), &stream, largest, make_steps, copies);
}

/// The thread that has read some bytes converts them, while they are in its cache. That takes no staging memory.
std::unique_ptr<SpanSource> converted_in_passing(const FileRegion& from, const StagedSide& side, Strides in_file_order,
                                                 Gathers& gathers) {
  const auto make_steps = [from, side, &gathers](const Strides& part, Size at, std::byte*) {
    const auto convert = [&side, part](std::span<std::byte> read, Size start) {
      for (Size done = 0; done < read.size();) {
        const Strides elements = part.part_at(start + done, read.size() - done);
        const Step step = side.step(elements, &read[done]);
        for (Size task = 0; task < step.tasks; ++task) step.run(task);
        done += elements.bytes();
      }
    };
    return std::vector{Step::on_host(Workers::io, PassingReadTasks(gathers, from, at, part.bytes(), convert))};
  };
  return std::make_unique<StridedSpans>(std::move(in_file_order), nullptr, span_in_place, make_steps);
}

}  // namespace

std::unique_ptr<SpanSource> read_spans(Stream* staged_for, std::span<const FileRead> reads, Gathers& gathers,
                                       std::byte* mapped) {
  return std::make_unique<ReadSpans>(staged_for, reads, gathers, mapped);
}

std::unique_ptr<SpanSource> rearranged_read_spans(Stream& stream, const FileRegion& from, const Slice& to,
                                                  const Strides& strides, Gathers& gathers) {
  const Rearranger tensor(stream, destination, to, strides);
  return read_parts(stream, from, strides.ordered_by(source), tensor.largest_span(), tensor.copies(), gathers,
                    [tensor](std::vector<Step>& steps, const Strides& part, std::byte* staging) {
                      tensor.add_steps(steps, part, staging);
                    });
}

std::unique_ptr<SpanSource> converted_read_spans(Stream& stream, const FileRegion& from, const Slice& to,
                                                 const Converted& shape, Gathers& gathers) {
  const Endpoint end = Endpoint::of(stream.device(), to);
  const Conversion conversion = shape.conversion;
  const Converted ordered = shape.ordered_by(source);
  const Strides written = ordered.bytes_of(destination);
  if (end.host)
    return converted_in_passing(from, StagedSide::by_cpu(destination, end, written.bytes(), conversion),
                                ordered.elements, gathers);
  const std::optional<StagedSide> converts = conversion.is_wider(destination)
                                                 ? StagedSide::converting_on_device(stream, destination, end, ordered)
                                                 : std::nullopt;
  if (converts) {
    return read_parts(stream, from, ordered.elements, converts->largest_span(), 1, gathers,
                      [side = *converts](std::vector<Step>& steps, const Strides& part, std::byte* staging) {
                        steps.push_back(side.step(part, staging));
                      });
  }
  // The CPU converts into a second copy, after the first, and the device takes that.
  const Size growth = divide_up(conversion.width(destination), conversion.width(source));
  const StagedSide side = StagedSide::by_device(stream, destination, end, written, written.bytes());
  const auto add_steps = [side, conversion](std::vector<Step>& steps, const Strides& part, std::byte* staging) {
    std::byte* const converted = staging + part.bytes();
    steps.push_back(convert_step(converted, staging, part.runs(), conversion));
    steps.push_back(side.step(Converted{part, conversion}.bytes_of(destination), converted));
  };
  return read_parts(stream, from, ordered.elements, side.largest_span() / growth, 1 + growth, gathers, add_steps);
}

std::unique_ptr<SpanSource> compare_spans(std::array<FileRegion, 2> regions, Size bytes, Gathers& gathers,
                                          Failure if_unequal) {
  const auto compare = [regions = std::move(regions), bytes, &gathers, if_unequal = std::move(if_unequal)](Size task) {
    const Size at = task * compared_at_once;
    const Size count = std::min(compared_at_once, bytes - at);
    std::vector<std::byte> both(2 * count);
    ReadTasks reads(gathers, both.size());
    for (Size side = 0; side < regions.size(); ++side) reads.add(regions[side], at, count, &both[side * count]);
    for (Size read = 0; read < reads.count(); ++read) reads(read);
    if (std::memcmp(both.data(), &both[count], count) != 0) throw Failure(if_unequal);
  };
  return std::make_unique<OneStep>(Step{nullptr, Workers::io, divide_up(bytes, compared_at_once), compare});
}

}  // namespace mfy
