#include "formats/save.hpp"

#include "formats/npy.hpp"
#include "transfer/strided_copy.hpp"

namespace mfy {
namespace {

/// Runs checks of what is to be saved, and puts the file's name before their complaint.
template <class Check>
auto about_saving(const std::string& path, Check&& check) {
  try {
    return check();
  } catch (const Failure& failure) {
    if (failure.system_error() != 0) throw;
    fail(failure.code() == Code::bad_format ? Code::invalid_argument : failure.code(), "cannot save ", in_quotes(path),
         ": ", failure.what());
  }
}

}  // namespace

Save::Save(Stream& stream, std::string path, const FileOptions& options)
    : stream_(stream), path_(std::move(path)), options_(options) {
  stream.timeline().check();
  if (options.in_place_at) fail(Code::invalid_argument, "only write_file writes in place; a save takes no offset");
}

Entry Save::add(std::string_view name, const Tensor& tensor, Order order) {
  const Layout& layout = tensor.layout;
  Entry entry{.name = std::string(name),
              .shape = layout.shape(),
              .size = layout.bytes(),
              .dtype = {layout.dtype.code, layout.dtype.bits},
              .column_major = order == Order::column_major};
  // Pairs of FP4 make the last axis twice as long, as PyTorch's do in safetensors. Other lanes are an axis more.
  if (entry.dtype.is_sub_byte() && !entry.shape.empty()) {
    entry.shape.back() *= layout.dtype.lanes;
  } else if (layout.dtype.lanes != 1) {
    entry.shape.push_back(layout.dtype.lanes);
  }
  check_rank(entry.shape.size());
  if (layout.elements() % 8 * layout.dtype.size_bits() % 8 != 0) {
    fail(Code::unsupported, tensor_named(name), " has ", layout.elements(), " elements of ", layout.dtype,
         ", which are no whole number of bytes");
  }
  if (entry.size == 0) return entry;

  FilePart part{memory_.emplace_back(tensor.memory_for(false)).slice};
  Strides strides = strides_between(layout, Layout::dense(layout.dtype, layout.shape(), order), SpareBits::its_own);
  if (strides.axes.empty()) {
    part.from = part.from.part(strides.offset[source], entry.size);
  } else {
    check_no_route_forced(options_);
    part.rearranged = std::move(strides);
  }
  check_source(stream_, part.from, options_.forced);
  files_.back().parts.push_back(std::move(part));
  files_.back().saved.data_bytes += entry.size;
  total_ += entry.size;
  return entry;
}

Save Save::of_npy(Stream& stream, const std::string& path, const Tensor& tensor, const FileOptions& options) {
  if (options.max_shard_bytes) fail(Code::invalid_argument, "only a save of named tensors takes max_shard_bytes");
  const Layout& layout = tensor.layout;
  const bool is_fortran =
      layout.dtype.lanes == 1 && layout.is_dense(Order::column_major) && !layout.is_dense(Order::row_major);
  Save save(stream, path, options);
  SavedFile& saved = save.files_.emplace_back().saved;
  about_saving(path, [&] {
    saved.header = npy::write(save.add("", tensor, is_fortran ? Order::column_major : Order::row_major));
  });
  return save;
}

void Save::add_safetensors_file(std::vector<NamedTensor> tensors, const Metadata& metadata) {
  // The format has no padding, so the widest types go first: then each tensor is aligned for its own.
  std::ranges::stable_sort(tensors, std::greater(),
                           [](const NamedTensor& each) { return each.tensor->layout.dtype.bits; });
  SavedFile& saved = files_.emplace_back().saved;
  Header header{{}, metadata};
  for (const auto& [name, tensor] : tensors) header.entries.push_back(add(name, *tensor, Order::row_major));
  const NameIndex distinct(header.entries);
  saved.header = safetensors::write(header);
}

/// In the order that they are given. A tensor is never cut, so a larger one has a shard to itself.
void Save::add_shards(std::span<const NamedTensor> tensors, const Metadata& metadata, Size max_bytes) {
  safetensors::Census census;  // what is written must load
  Size header_bytes = 0;
  do {
    Size count = 0;
    for (Size bytes = 0; count < tensors.size(); ++count) {
      const Size more = tensors[count].tensor->layout.bytes();
      if (bytes != 0 && more != 0 && !fits(bytes, more, max_bytes)) break;
      bytes += more;
      placements_.emplace_back(tensors[count].name, files_.size());
    }
    format_limits::shards.check("the model", files_.size() + 1);
    add_safetensors_file({tensors.data(), tensors.data() + count}, metadata);
    const std::string_view json = std::string_view(files_.back().saved.header).substr(sizeof(Size));
    format_limits::all_header_bytes.check("the model", header_bytes += json.size());
    census.add(json, "the model");
    tensors = tensors.subspan(count);
  } while (!tensors.empty());
  safetensors::sort_distinct(placements_);
}

Save Save::of_safetensors(Stream& stream, const std::string& path, std::span<const NamedTensor> tensors,
                          const Metadata& metadata, const FileOptions& options) {
  Save save(stream, path, options);
  about_saving(path, [&] {
    options.max_shard_bytes ? save.add_shards(tensors, metadata, *options.max_shard_bytes)
                            : save.add_safetensors_file({tensors.begin(), tensors.end()}, metadata);
  });
  return save;
}

std::shared_ptr<SaveOutput> Save::open_output() {
  if (!options_.max_shard_bytes) return single_output(path_, files_.front().saved, options_.write_mode(total_));
  std::vector<SavedFile> shards;
  shards.reserve(files_.size());
  for (const PlannedFile& file : files_) shards.push_back(file.saved);
  return about_saving(path_, [&] {
    return sharded_output(path_, std::move(shards), std::move(placements_), options_.write_mode(total_));
  });
}

Transfer Save::run() {
  const std::shared_ptr<SaveOutput> output = open_output();
  const auto earlier = std::static_pointer_cast<BackgroundJob>(output->order().latest_in_background());
  BlockingFileCall call(stream_, options_, total_, what());
  for (Size i = 0; i < files_.size(); ++i) {
    write_parts(call, files_[i].parts, output->sink(i));
    call.then([&] { output->finish(i); });
  }
  if (earlier) earlier->await(BackgroundWork::Phase::finished);
  call.then([&] { output->commit(); });
  return call.finish();
}

}  // namespace mfy
