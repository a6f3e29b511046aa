// Reading and writing ranges of files.
#include <vector>

#include "file_options.hpp"

namespace binding {
namespace {

/// Each of `wanted` is an offset and a dense Tensor.
std::vector<mfy_file_range> ranges_in(const nb::tuple& wanted) {
  std::vector<mfy_file_range> ranges;
  for (const nb::handle range : wanted) {
    ranges.push_back({nb::cast<std::uint64_t>(range[0]), written_bytes(nb::cast<const Tensor&>(range[1]))});
  }
  return ranges;
}

/// Each of `parts` is a dense Tensor.
std::vector<mfy_buffer> buffers_in(const nb::tuple& parts) {
  std::vector<mfy_buffer> buffers;
  for (const nb::handle part : parts) buffers.push_back(span_of(nb::cast<const Tensor&>(part)).buffer);
  return buffers;
}

template <auto function, auto list_in>
nb::object on_file(const Stream& stream, const nb::bytes& path, const nb::tuple& given, const nb::tuple& chosen) {
  const auto list = list_in(given);
  return with_options(chosen, [&](const mfy_file_options* options, mfy_transfer* moved) {
    call_allocating(function, stream.get(), path.c_str(), list.data(), list.size(), options, moved);
  });
}

template <auto function, auto list_in>
Request start_on_file(const Stream& stream, const nb::bytes& path, const nb::tuple& given, const nb::tuple& chosen) {
  const auto list = list_in(given);
  const mfy_file_options options = file_options(chosen);
  return create<Request>(function, stream.get(), path.c_str(), list.data(), list.size(), &options);
}

}  // namespace

void bind_files(nb::module_& module) {
  module.def("read_file", on_file<mfy_read_file, ranges_in>);
  module.def("write_file", on_file<mfy_write_file, buffers_in>);
  module.def("start_read_file", start_on_file<mfy_start_read_file, ranges_in>);
  module.def("start_write_file", start_on_file<mfy_start_write_file, buffers_in>);
}

}  // namespace binding
