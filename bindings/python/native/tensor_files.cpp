// Listing, loading and saving files of tensors.
#include <vector>

#include "file_options.hpp"

namespace binding {
namespace {

constexpr char file_name[] = "file";
using File = Handle<mfy_tensor_file, mfy_tensor_file_release, file_name>;

nb::object text_of(mfy_text given) { return text(given.data, given.size); }

mfy_text text_in(nb::handle bytes) {
  const auto given = nb::cast<nb::bytes>(bytes);
  return {given.c_str(), given.size()};
}

/// Each of `given` is a name, an offset and a size.
File open_members(const nb::bytes& path, const nb::bytes& name, const nb::tuple& given) {
  std::vector<mfy_member> members;
  for (const nb::handle each : given) {
    members.push_back({text_in(each[0]), nb::cast<std::uint64_t>(each[1]), nb::cast<std::uint64_t>(each[2])});
  }
  return create<File>(mfy_tensor_file_open_members, path.c_str(), name.c_str(), members.data(), members.size());
}

/// Text, a list, or for numbers a tuple of their type, their bytes and whether they are an array.
nb::object value_of(const mfy_value& value) {  // NOLINT(misc-no-recursion): files nest 64 deep at most
  const auto* const bytes = static_cast<const char*>(value.data);
  if (value.kind == MFY_VALUE_TEXT) return text(bytes, value.count);
  if (value.kind != MFY_VALUE_LIST) {
    return nb::make_tuple(element_of(value.dtype), nb::bytes(bytes, value.count * value.dtype.bits / 8),
                          value.kind == MFY_VALUE_NUMBERS);
  }
  nb::list items;
  for (std::uint64_t i = 0; i < value.count; ++i) items.append(value_of(static_cast<const mfy_value*>(value.data)[i]));
  return items;
}

/// The format, the number of shards, the entries, the metadata and the stamp.
nb::object describe_file(const File& file) {
  auto info = sized<mfy_tensor_file_info>();
  check(mfy_tensor_file_get_info(file.get(), &info));
  nb::list entries;
  for (std::uint64_t index = 0; index < info.entry_count; ++index) {
    auto entry = sized<mfy_entry>();
    check(mfy_tensor_file_get_entry(file.get(), index, &entry));
    entries.append(nb::make_tuple(text_of(entry.name), element_of(entry.dtype), tuple_of(entry.shape, entry.rank),
                                  entry.size, entry.order, entry.big_endian, nb::bytes(entry.path), entry.offset,
                                  text_of(entry.stored_type), entry.row_elements));
  }
  nb::dict metadata;
  for (std::uint64_t index = 0; index < info.metadata_count; ++index) {
    mfy_metadata pair;
    check(mfy_tensor_file_get_metadata(file.get(), index, &pair));
    mfy_value value;
    check(mfy_tensor_file_get_value(file.get(), index, &value));
    metadata[text_of(pair.key)] = value_of(value);
  }
  return nb::make_tuple(mfy_format_name(info.format), info.shard_count, entries, metadata, info.stamp);
}

/// Each of `wanted` is the index of an entry, a start and a count for each of its first axes, a Tensor or None, and the
/// runs to gather into that Tensor: nothing, or an axis and then starts and counts along it, in place of its slice.
class LoadRequests {
 public:
  explicit LoadRequests(const nb::tuple& wanted) {
    for (const nb::handle request : wanted) {
      std::vector<mfy_axis_slice> slices;
      for (const nb::handle part : nb::cast<nb::tuple>(request[1])) {
        slices.push_back({slices.size(), nb::cast<std::uint64_t>(part[0]), nb::cast<std::uint64_t>(part[1])});
      }
      const auto index = nb::cast<std::uint64_t>(request[0]);
      const nb::object given = request[2];
      mfy_tensor* const into = given.is_none() ? nullptr : nb::cast<const Tensor&>(given).get();
      const auto runs = nb::cast<nb::tuple>(request[3]);
      if (!into) made_.push_back(list_.size());
      runs.empty() ? add(index, std::move(slices), into) : add_runs(index, std::move(slices), into, runs);
    }
    handles_.resize(list_.size());
    tensors_.reserve(list_.size());
  }

  /// `function` is mfy_load or mfy_start_load.
  template <class Function, class Output>
  void run(Function function, const Stream& stream, const File& file, const mfy_file_options* options, Output output) {
    call_allocating(function, stream.get(), file.get(), list_.data(), list_.size(), options, handles_.data(), output);
    for (mfy_tensor* const handle : handles_) tensors_.emplace_back(handle);
  }

  /// Of those that had none.
  nb::list new_tensors() {
    nb::list all;
    for (const std::size_t at : made_) all.append(std::move(tensors_[at]));
    return all;
  }

 private:
  void add(std::uint64_t index, std::vector<mfy_axis_slice> slices, mfy_tensor* into) {
    const auto& kept = slices_.emplace_back(std::move(slices));
    list_.push_back({index, kept.data(), kept.size(), into});
  }

  void add_runs(std::uint64_t index, std::vector<mfy_axis_slice> slices, mfy_tensor* into, const nb::tuple& runs) {
    mfy_layout whole;
    check(mfy_tensor_get_layout(into, &whole));
    const auto axis = nb::cast<std::uint64_t>(runs[0]);
    for (std::uint64_t next = 1, at = 0; next < runs.size(); next += 2) {
      const auto count = nb::cast<std::uint64_t>(runs[next + 1]);
      slices.at(axis) = {axis, nb::cast<std::uint64_t>(runs[next]), count};
      mfy_layout part;
      check(mfy_layout_slice(&whole, axis, std::exchange(at, at + count), count, 1, &part));
      check(mfy_tensor_view(into, &part, views_.emplace_back().out()));
      add(index, slices, views_.back().get());
    }
  }

  std::vector<std::vector<mfy_axis_slice>> slices_;
  std::vector<Tensor> views_;
  std::vector<mfy_load_request> list_;
  std::vector<std::size_t> made_;
  std::vector<mfy_tensor*> handles_;
  std::vector<Tensor> tensors_;
};

nb::list load(const Stream& stream, const File& file, const nb::tuple& wanted, const nb::tuple& chosen) {
  LoadRequests requests(wanted);
  with_options(chosen, [&](const mfy_file_options* options, mfy_transfer* moved) {
    requests.run(mfy_load, stream, file, options, moved);
  });
  return requests.new_tensors();
}

nb::object start_load(const Stream& stream, const File& file, const nb::tuple& wanted, const nb::tuple& chosen) {
  LoadRequests requests(wanted);
  const mfy_file_options options = file_options(chosen);
  Request request;
  requests.run(mfy_start_load, stream, file, &options, request.out());
  return nb::make_tuple(std::move(request), requests.new_tensors());
}

/// Gives the Transfer, or the Request if it `starts` one. `contents` are what the two functions take after the path.
template <class Blocking, class Starting, class... Contents>
nb::object save_with(Blocking blocking, Starting starting, bool starts, const Stream& stream, const nb::bytes& path,
                     const nb::tuple& chosen, Contents... contents) {
  if (starts) {
    const mfy_file_options options = file_options(chosen);
    return nb::cast(create<Request>(starting, stream.get(), path.c_str(), contents..., &options));
  }
  return with_options(chosen, [&](const mfy_file_options* options, mfy_transfer* moved) {
    call_allocating(blocking, stream.get(), path.c_str(), contents..., options, moved);
  });
}

nb::object save_npy(const Stream& stream, const nb::bytes& path, const Tensor& tensor, const nb::tuple& chosen,
                    bool starts) {
  return save_with(mfy_save_npy, mfy_start_save_npy, starts, stream, path, chosen, tensor.get());
}

/// `named` and `described` hold pairs, with their text as bytes.
nb::object save_safetensors(const Stream& stream, const nb::bytes& path, const nb::tuple& named,
                            const nb::tuple& described, const nb::tuple& chosen, bool starts) {
  std::vector<mfy_named_tensor> tensors;
  for (const nb::handle pair : named) tensors.push_back({text_in(pair[0]), nb::cast<const Tensor&>(pair[1]).get()});
  std::vector<mfy_metadata> metadata;
  for (const nb::handle pair : described) metadata.push_back({text_in(pair[0]), text_in(pair[1])});
  return save_with(mfy_save_safetensors, mfy_start_save_safetensors, starts, stream, path, chosen, tensors.data(),
                   tensors.size(), metadata.data(), metadata.size());
}

}  // namespace

void bind_tensor_files(nb::module_& module) {
  nb::class_<File>(module, "File").def(nb::init<>());
  module.def("open_file", [](const nb::bytes& path, const nb::bytes& variant) {
    return create<File>(mfy_tensor_file_open_variant, path.c_str(), variant.c_str());
  });
  module.def("open_members", open_members);
  module.def("describe_file", describe_file);
  module.def("load", load);
  module.def("start_load", start_load);
  module.def("save_npy", save_npy);
  module.def("save_safetensors", save_safetensors);
}

}  // namespace binding
