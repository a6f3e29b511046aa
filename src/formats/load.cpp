#include "formats/load.hpp"

#include <map>

#include "buffer/allocate.hpp"
#include "formats/npy_descr.hpp"
#include "transfer/file/file_read.hpp"
#include "transfer/plan/collisions.hpp"
#include "transfer/strided_copy.hpp"

namespace mfy {
namespace {

// Tensors that share an allocation are freed together and cannot be mapped for writing at once, so they share only when
// there are very many. Then it saves a driver call each.
constexpr Size share_above_count = 1024;
constexpr Size share_up_to_bytes = 64 * kib;
constexpr Size shared_allocation_bytes = 4 * mib;

Order order_of(const Entry& entry) { return entry.column_major ? Order::column_major : Order::row_major; }

/// One request, checked.
struct Part {
  LoadRequest* request;
  Layout layout;      // dense, in the file's order; of the new tensor's type, once it has been planned
  FileRegion region;  // if it is not empty
  Size file_bytes = 0;
  BufferRef memory{};
  std::optional<Strides> rearranged{};  // the copy to its tensor, if that has another layout or type
  std::optional<Conversion> conversion{};
  bool follows_padding = false;
  const Part* tied_to = nullptr;  // that one has the very same destination, and alone is read into it

  /// The destination's side of the result is its bytes in `memory`.
  Strides written() const {
    if (!rearranged) return {memory.slice.size, {}, {}};
    return {conversion ? conversion->width(destination) : rearranged->run, rearranged->offset, rearranged->axes};
  }
  bool needs_memory() const { return !request->tensor && layout.size != 0; }
  bool is_small() const { return needs_memory() && layout.size <= share_up_to_bytes; }
};

class Load {
 public:
  Load(Stream& stream, const TensorFile& file, std::span<LoadRequest> requests, const FileOptions& options)
      : stream_(stream), file_(file), options_(options) {
    plan(requests);
    check_unchanged(shards_read());
  }

  /// To be read into memory.
  Size bytes() const { return total_; }
  const std::vector<Part>& parts() const { return parts_; }

  void carry_out(FileCall& call) {
    allocate_all();
    Gathers& gathers = call.keep(std::make_shared<Gathers>(choose_cache()));
    std::vector<FileRead> reads;
    reads.reserve(parts_.size());
    std::vector<RearrangedRead> rearranged;
    for (const Part& part : parts_) {
      if (part.tied_to) call.drive(compare_with_tied(part, gathers));
      if (part.rearranged && !part.tied_to)
        rearranged.push_back({part.region, part.memory.slice, *part.rearranged, part.conversion});
      if (part.layout.size == 0 || part.rearranged || part.tied_to) continue;
      if (!part.request->tensor) check_destination(stream_, part.memory.slice, options_.forced);
      reads.push_back({part.region, part.memory.slice, part.follows_padding});
    }
    read_regions(call, reads, gathers);
    read_rearranged(call, rearranged, gathers);
    for (Part& part : parts_) {
      if (!part.request->tensor) part.request->tensor = Tensor::over(std::move(part.memory), std::move(part.layout));
    }
    call.then([shards = shards_read()] { check_unchanged(shards); });  // or the tensors might be a mixture
  }

 private:
  const Entry& entry_of(const Part& part) const { return file_.entries()[part.request->index]; }

  /// Runs `step`, and says which tensor its failure is about.
  template <class Step>
  void about(const Entry& entry, Step&& step) const {
    try {
      step();
    } catch (const Failure& failure) {
      throw failure.within(text("cannot load ", tensor_named(entry.name), " of ", in_quotes(file_.path()), ": "));
    }
  }

  std::vector<const InputFile*> shards_read() const {
    std::vector<const InputFile*> shards;
    for (const Part& part : parts_) {
      if (shards.empty() || shards.back() != part.region.file) shards.push_back(part.region.file);
    }
    return shards;
  }

  static void check_unchanged(const std::vector<const InputFile*>& shards) {
    for (const InputFile* const shard : shards) shard->check_unchanged();
  }

  CacheChoice choose_cache() const {
    std::vector<CacheChoice::Extent> extents;
    extents.reserve(parts_.size());
    for (const Part& part : parts_) {
      // Each rank of a server reads its own columns of the same pages.
      if (!part.region.repeats.empty()) return {options_.cache, {}};
      extents.push_back({part.region.file, part.region.offset, part.file_bytes});
    }
    return {options_.cache, extents};
  }

  void plan(std::span<LoadRequest> requests) {
    stream_.timeline().check();
    if (options_.dtype && !is_convertible_float(*options_.dtype)) {
      fail(Code::unsupported, "a load converts to float64, float32, float16 or bfloat16, and not to ", *options_.dtype);
    }
    parts_.reserve(requests.size());
    for (LoadRequest& request : requests) {
      const Entry& entry = file_.entry(request.index);
      about(entry, [&] {
        Part& part = parts_.emplace_back(part_of(entry, request));
        part.file_bytes = part.layout.size;
        request.tensor ? aim_at(*request.tensor, part) : choose_type(part);
      });
    }
    const auto index_of = [](const Part& part) { return part.request->index; };
    if (!std::ranges::is_sorted(parts_, {}, index_of)) std::ranges::stable_sort(parts_, {}, index_of);
    find_tied_destinations();
    check_destinations_apart();
    for (const Part& part : parts_) total_ += part.tied_to ? 0 : part.file_bytes;
  }

  Location location_of(const Part& part) const {
    const Range reach = part.written().reach(destination);
    return Endpoint::of(stream_.device(), part.memory.slice.part(reach.begin, reach.size())).location();
  }

  static Strides outline_of(const Part& part) {
    Strides written = part.written();
    written.offset[destination] -= written.reach(destination).begin;
    return written;
  }

  void find_tied_destinations() {
    std::map<std::tuple<Size, Size, const void*, Size>, const Part*> first_at;
    for (Part& part : parts_) {
      if (part.memory.slice.size == 0) continue;
      const Location at = location_of(part);
      const auto [first, is_new] =
          first_at.try_emplace(at.host != 0 ? std::tuple(at.bytes, at.host, static_cast<const void*>(nullptr), Size{0})
                                            : std::tuple(at.bytes, Size{0}, at.buffer, at.address),
                               &part);
      const Part& other = *first->second;
      if (is_new || other.layout.dtype != part.layout.dtype) continue;
      const bool has_one_type = other.request->tensor->layout.dtype == part.request->tensor->layout.dtype;
      if (has_one_type && outline_of(other) == outline_of(part)) part.tied_to = &other;
    }
  }

  /// To take either's bytes in silence would load a model that is not the file's.
  std::unique_ptr<SpanSource> compare_with_tied(const Part& part, Gathers& gathers) const {
    return compare_spans({part.tied_to->region, part.region}, part.file_bytes, gathers,
                         {Code::overlap, text(overlap_of(*part.tied_to, part), ": they are one tensor, and ",
                                              in_quotes(file_.path()), " has other values for each")});
  }

  std::string overlap_of(const Part& one, const Part& other) const {
    return text("the destinations of ", tensor_named(entry_of(one).name), " and ", tensor_named(entry_of(other).name),
                " overlap");
  }

  void check_destinations_apart() const {
    std::vector<CopySide> sides;
    for (Size i = 0; i < parts_.size(); ++i) {
      if (parts_[i].memory.slice.size != 0 && !parts_[i].tied_to)
        sides.push_back({location_of(parts_[i]), i, destination});
    }
    const auto outline = [this](const CopySide& side) { return outline_of(parts_[side.copy]); };
    const auto runs = [&](const CopySide& side, Size most) { return runs_of(outline(side), destination, most); };
    if (const auto found = find_collision(sides, {outline, runs})) {
      fail(Code::overlap, overlap_of(parts_[found->written], parts_[found->other]));
    }
  }

  Part part_of(const Entry& entry, LoadRequest& request) const {
    Part part{&request,
              Layout::dense(entry.dtype, entry.shape, order_of(entry)),
              {&file_.shard_of(entry), entry.offset, entry.size, {}, entry.swap}};
    if (request.slices.empty()) return part;
    Layout stored = part.layout;
    for (const auto [axis, start, count] : request.slices) stored = stored.slice(axis, start, count, 1);
    part.layout = Layout::dense(entry.dtype, stored.shape(), order_of(entry));
    if (part.layout.size == 0) return part;
    const Strides strides = strides_between(stored, part.layout, SpareBits::its_own);
    part.region.offset += strides.offset[source];
    part.region.run = strides.run;
    for (auto axis = strides.axes.rbegin(); axis != strides.axes.rend(); ++axis) {
      part.region.repeats.push_back({axis->count, static_cast<Size>(axis->stride[source])});
    }
    return part;
  }

  void plan_conversion(Part& part, const Layout& to, Conversion conversion) const {
    check_no_route_forced(options_);
    check_no_self_overlap(to);
    part.conversion = conversion;
    part.rearranged = converted_between(part.layout, to, conversion).bytes_of(source);
  }

  void choose_type(Part& part) const {
    if (!options_.dtype || !is_convertible_float(part.layout.dtype)) return;
    Layout wanted = Layout::dense(*options_.dtype, part.layout.shape(), order_of(entry_of(part)));
    const auto conversion = conversion_between(part.layout.dtype, wanted.dtype, true);
    if (conversion && wanted.size != 0) plan_conversion(part, wanted, *conversion);
    part.layout = std::move(wanted);
  }

  /// NumPy writes the types that it lacks, such as bfloat16, as bytes of no type. No other bytes are taken as numbers.
  static void take_bytes_as(DType wanted, const Entry& entry, Part& part) {
    if (entry.stored_type.empty() || wanted == entry.dtype) return;
    if (!entry.is_void || wanted.size_bits() != entry.dtype.size_bits() || npy::descr_of(wanted)) {
      fail(Code::unsupported, "it is ", in_quotes(entry.stored_type), ", which loads as its bytes and not as ", wanted);
    }
    part.layout.dtype = wanted;
  }

  void aim_at(const Tensor& tensor, Part& part) const {
    take_bytes_as(tensor.layout.dtype, entry_of(part), part);
    if (auto in_lanes = part.layout.as_lanes_of(tensor.layout.dtype)) part.layout = *std::move(in_lanes);
    const auto conversion = conversion_between(part.layout.dtype, tensor.layout.dtype, options_.convert);
    check_same_shape(part.layout, tensor.layout);
    if (part.layout.size == 0) return;
    part.memory = tensor.memory_for(true);
    if (conversion) {
      plan_conversion(part, tensor.layout, *conversion);
      return check_destination(stream_, part.memory.slice, options_.forced);
    }
    const Strides strides = strides_between(part.layout, tensor.layout, tensor.spare_bits());
    if (!strides.axes.empty()) {
      part.rearranged = strides;
      check_no_route_forced(options_);
      if (self_overlap(strides)) fail(Code::overlap, "the destination overlaps itself");
    } else {
      part.memory.slice = part.memory.slice.part(strides.offset[destination], part.layout.size);
    }
    check_destination(stream_, part.memory.slice, options_.forced);
  }

  Ref<Allocation> allocate_for(const Part& part, Size bytes) const {
    Ref<Allocation> block;
    about(entry_of(part), [&] {
      try {
        block = allocate(stream_.device(), options_.memory, {.bytes = bytes, .stream = &stream_.timeline()});
      } catch (const Failure& failure) {
        if (!failure.is_shortage()) throw;
        Size needed = 0;
        for (const Part& each : parts_) needed += each.needs_memory() ? each.layout.size : 0;
        fail(failure.code(), failure.what(), ". The whole load needs ", Bytes{needed});
      }
    });
    return block;
  }

  void allocate_all() {
    const bool shares = static_cast<Size>(std::ranges::count_if(parts_, &Part::is_small)) > share_above_count;
    const Size alignment = std::max<Size>(stream_.device().description().alignment, alignof(std::max_align_t));
    std::vector<Part*> sharers;
    Size end = 0;
    const auto give_sharers = [&] {
      const Ref<Allocation> block = allocate_for(*sharers.front(), std::exchange(end, 0));
      for (Part* const part : sharers) part->memory = BufferRef(block, part->memory.slice.offset, part->layout.size);
      sharers.clear();
    };
    for (Part& part : parts_) {
      if (!part.needs_memory()) continue;
      if (shares && part.is_small()) {
        part.follows_padding = !sharers.empty() && sharers.back() == &part - 1;
        part.memory.slice.offset = round_up(end, alignment);
        end = part.memory.slice.offset + part.layout.size;
        sharers.push_back(&part);
        if (end >= shared_allocation_bytes) give_sharers();
      } else {
        part.memory = BufferRef(allocate_for(part, part.layout.size));
      }
    }
    if (!sharers.empty()) give_sharers();
  }

  Stream& stream_;
  const TensorFile& file_;
  const FileOptions& options_;
  std::vector<Part> parts_;  // in the order of the files
  Size total_ = 0;
};

}  // namespace

Transfer load(Stream& stream, const TensorFile& file, std::span<LoadRequest> requests, const FileOptions& options) {
  Load planned(stream, file, requests, options);
  BlockingFileCall call(stream, options, planned.bytes(), text("loading ", in_quotes(file.path())));
  planned.carry_out(call);
  return call.finish();
}

Ref<Request> start_load(Stream& stream, TensorFile& file, std::span<LoadRequest> requests, const FileOptions& options) {
  BackgroundFileCall call(stream, options, BackgroundJob::Kind::file_read, text("loading ", in_quotes(file.path())));
  call.keep(std::make_shared<Ref<TensorFile>>(file));
  Load(stream, file, requests, options).carry_out(call);
  return call.start();
}

std::vector<Size> bytes_to_allocate(Stream& stream, const TensorFile& file, std::span<LoadRequest> requests,
                                    const FileOptions& options) {
  const Load planned(stream, file, requests, options);
  std::vector<Size> bytes(requests.size());
  for (const Part& part : planned.parts()) {
    if (part.needs_memory()) bytes[static_cast<Size>(part.request - requests.data())] = part.layout.size;
  }
  return bytes;
}

}  // namespace mfy
