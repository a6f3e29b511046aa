#include "transfer/file/file_write.hpp"

#include "base/os/output_file.hpp"

namespace mfy {
namespace {

/// Of slices that go one way.
void write_dense(FileCall& call, std::span<const FilePart> parts, Route route, const Sink& sink) {
  FileRun run{sink.path, route, {}};
  run.touches.reserve(parts.size());
  for (const FilePart& part : parts) {
    run.touches.push_back({part.from});
    run.bytes += part.from.size;
  }
  call.move(std::move(run), [&](Stream& near) {
    std::vector<Endpoint> sources;
    sources.reserve(parts.size());
    for (const FilePart& part : parts) sources.push_back(Endpoint::of(near.device(), part.from));
    call.drive(write_spans(route == Route::staged ? &near : nullptr, std::move(sources), sink));
  });
}

/// A call of write_file, checked and with its file open.
class RangeWrite {
 public:
  RangeWrite(Stream& stream, const std::string& path, std::span<const Slice> slices, const FileOptions& options) {
    stream.timeline().check();
    if (options.max_shard_bytes) fail(Code::invalid_argument, "only a save of named tensors takes max_shard_bytes");
    for (const Slice& slice : slices) {
      check_source(stream, slice, options.forced);
      if (slice.size != 0) parts_.push_back({slice});
      total += slice.size;
    }
    if (!options.in_place_at) {
      replacement_ = std::make_shared<OutputFile>(path, total, options.write_mode(total));
      return;
    }
    offset_ = *options.in_place_at;
    if (!fits(offset_, total, INT64_MAX)) {
      fail(Code::out_of_range, "no file has room for ", Bytes{total}, " at offset ", offset_);
    }
    in_place_ =
        std::make_shared<FileWriter>(FileWriter::in_place(path, {offset_, offset_ + total}, options.write_mode(total)));
  }

  void carry_out(FileCall& call) const {
    const FileWriter& file = in_place_ ? call.keep(in_place_) : call.keep(replacement_).writer();
    write_parts(call, parts_, Sink::of(file, replacement_ && replacement_->is_sequential()).after(offset_));
    if (call.options().durable) call.then([&file] { file.sync(); });
    if (replacement_) call.then([&whole = *replacement_] { whole.commit(); });
  }

  Size total = 0;

 private:
  std::vector<FilePart> parts_;
  Size offset_ = 0;
  std::shared_ptr<OutputFile> replacement_;  // one of the two is set
  std::shared_ptr<FileWriter> in_place_;
};

}  // namespace

void check_source(Stream& stream, Slice slice, Route forced) {
  if (slice.size == 0) return;
  slice.allocation->check_access(false);
  file_method(stream, slice, forced);
}

void write_parts(FileCall& call, std::span<const FilePart> parts, const Sink& sink) {
  const auto key = [&](const FilePart& part) {
    return std::pair(
        part.rearranged ? Route::packed : route_of(file_method(call.stream(), part.from, call.options().forced)),
        part.from.allocation->device);
  };
  Size at = 0;
  for_each_run(parts, key, [&](std::span<const FilePart> alike) {
    if (!alike.front().rearranged) write_dense(call, alike, key(alike.front()).first, sink.after(at));
    for (const FilePart& part : alike) {
      if (const std::optional<Strides>& strides = part.rearranged) {
        FileRun run{sink.path, Route::packed, {}};
        run.add_rearranged(part.from, source, *strides, part.bytes());
        call.move(std::move(run),
                  [&](Stream& near) { call.drive(rearranged_write_spans(near, part.from, *strides, sink.after(at))); });
      }
      at += part.bytes();
    }
  });
}

Transfer write_file(Stream& stream, const std::string& path, std::span<const Slice> slices,
                    const FileOptions& options) {
  const RangeWrite write(stream, path, slices, options);
  BlockingFileCall call(stream, options, write.total, text("writing ", in_quotes(path)));
  write.carry_out(call);
  return call.finish();
}

Ref<Request> start_write_file(Stream& stream, const std::string& path, std::span<const Slice> slices,
                              const FileOptions& options) {
  BackgroundFileCall call(stream, options, BackgroundJob::Kind::file_write, text("writing ", in_quotes(path)));
  RangeWrite(stream, path, slices, options).carry_out(call);
  return call.start();
}

}  // namespace mfy
