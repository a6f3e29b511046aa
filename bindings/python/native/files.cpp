// Listing, loading and saving tensor files.
#include <optional>
#include <vector>

#include "layouts.hpp"
#include "parts.hpp"

namespace binding {
namespace {

constexpr char file_name[] = "file";
using File = Handle<mfy_tensor_file, mfy_tensor_file_release, file_name>;

/// Gives `run` the options of a call that reports to `progress`. Signal handlers run at each report. An exception from
/// them or from `progress` cancels the call, and is raised in its place.
template <class Run>
void with_progress(nb::handle progress, mfy_memory memory, bool direct_io, Run&& run) {
  struct Report {
    PyObject* progress;
    unsigned long long done = 0;
    unsigned long long total = 0;
    std::optional<nb::python_error> raised{};
  } state{progress.ptr()};
  auto options = sized<mfy_file_options>();
  options.memory = memory;
  options.direct_io = direct_io;
  options.progress.data = &state;
  options.progress.report = [](void* data, std::uint64_t done, std::uint64_t total) {
    auto& current = *static_cast<Report*>(data);
    current.done = done;
    current.total = total;
    const auto body = [](void* given) {
      auto& now = *static_cast<Report*>(given);
      if (PyErr_CheckSignals() == 0) Py_XDECREF(PyObject_CallFunction(now.progress, "KK", now.done, now.total));
      if (PyErr_Occurred()) now.raised.emplace();
    };
    if (!current.raised) reenter(body, data);
    return !current.raised;
  };
  try {
    run(&options);
  } catch (const Failure&) {
    if (!state.raised) throw;
  }
  if (state.raised) throw std::move(*state.raised);
}

nb::object text_of(mfy_text given) { return text(given.data, given.size); }

mfy_text text_in(nb::handle bytes) {
  const auto given = nb::cast<nb::bytes>(bytes);
  return {given.c_str(), given.size()};
}

/// The format, the entries and the metadata.
nb::object describe(const File& file) {
  auto info = sized<mfy_tensor_file_info>();
  check(mfy_tensor_file_get_info(file.get(), &info));
  nb::list entries;
  for (std::uint64_t index = 0; index < info.entry_count; ++index) {
    auto entry = sized<mfy_entry>();
    check(mfy_tensor_file_get_entry(file.get(), index, &entry));
    entries.append(
        nb::make_tuple(text_of(entry.name), element_of(entry.dtype), tuple_of(entry.shape, entry.rank), entry.size));
  }
  nb::dict metadata;
  for (std::uint64_t index = 0; index < info.metadata_count; ++index) {
    mfy_metadata pair;
    check(mfy_tensor_file_get_metadata(file.get(), index, &pair));
    metadata[text_of(pair.key)] = text_of(pair.value);
  }
  return nb::make_tuple(mfy_format_name(info.format), entries, metadata);
}

/// Each of `wanted` is the index of an entry, a start and a count for each of its first axes, and a Tensor or None.
nb::list load(const Stream& stream, const File& file, const nb::tuple& wanted, mfy_memory memory, bool direct_io,
              nb::handle progress) {
  std::vector<mfy_load_request> requests;
  std::vector<std::vector<mfy_axis_slice>> slices(wanted.size());
  for (const nb::handle request : wanted) {
    std::vector<mfy_axis_slice>& own = slices[requests.size()];
    for (const nb::handle part : nb::cast<nb::tuple>(request[1])) {
      own.push_back({own.size(), nb::cast<std::uint64_t>(part[0]), nb::cast<std::uint64_t>(part[1])});
    }
    const nb::object into = request[2];
    requests.push_back({nb::cast<std::uint64_t>(request[0]), own.data(), own.size(),
                        into.is_none() ? nullptr : nb::cast<const Tensor&>(into).get()});
  }
  std::vector<Tensor> tensors(requests.size());
  with_progress(progress, memory, direct_io, [&](const mfy_file_options* options) {
    std::vector<mfy_tensor*> loaded(requests.size());
    call(mfy_load, stream.get(), file.get(), requests.data(), requests.size(), options, loaded.data(), nullptr);
    for (std::size_t i = 0; i < loaded.size(); ++i) *tensors[i].out() = loaded[i];
  });
  nb::list all;
  for (Tensor& tensor : tensors) all.append(std::move(tensor));
  return all;
}

void save_npy(const Stream& stream, const nb::bytes& path, const Tensor& tensor, nb::handle progress) {
  with_progress(progress, MFY_MEMORY_DEVICE, false, [&](const mfy_file_options* options) {
    call(mfy_save_npy, stream.get(), path.c_str(), tensor.get(), options, nullptr);
  });
}

/// `named` and `described` hold pairs, with their text as bytes.
void save_safetensors(const Stream& stream, const nb::bytes& path, const nb::tuple& named, const nb::tuple& described,
                      nb::handle progress) {
  std::vector<mfy_named_tensor> tensors;
  for (const nb::handle pair : named) tensors.push_back({text_in(pair[0]), nb::cast<const Tensor&>(pair[1]).get()});
  std::vector<mfy_metadata> metadata;
  for (const nb::handle pair : described) metadata.push_back({text_in(pair[0]), text_in(pair[1])});
  with_progress(progress, MFY_MEMORY_DEVICE, false, [&](const mfy_file_options* options) {
    call(mfy_save_safetensors, stream.get(), path.c_str(), tensors.data(), tensors.size(), metadata.data(),
         metadata.size(), options, nullptr);
  });
}

}  // namespace

void bind_files(nb::module_& module) {
  nb::class_<File>(module, "File").def(nb::init<>());
  module.def("open_file", [](const nb::bytes& path) { return create<File>(mfy_tensor_file_open, path.c_str()); });
  module.def("describe_file", describe);
  module.def("load", load);
  module.def("save_npy", save_npy);
  module.def("save_safetensors", save_safetensors);
}

}  // namespace binding
