// The copies of memferry/c/tensor.h and memferry/c/many.h.
#include "api/array_boundary.hpp"
#include "transfer/copy_many.hpp"
#include "transfer/fill.hpp"

using namespace mfy;

namespace {

struct HostElements {
  HostMemory memory;
  const mfy_layout* layout;
};

Array array_of(Stream& stream, mfy_tensor* handle, Role role, mfy_tensor* /*either*/ = nullptr) {
  return {stream.device(), from_c(handle), role == destination};
}

/// Without a layout, the memory is exactly the other side's elements.
Array array_of(Stream& stream, HostElements host, Role, mfy_tensor* other) {
  const Endpoint end = endpoint_of(stream, host.memory);
  if (host.layout) return {end, from_c(host.layout)};
  const Layout& tensor = from_c(other).layout;
  if (end.size() != tensor.bytes()) {
    fail(Code::size_mismatch, "the host range has ", Bytes{end.size()}, ", and a tensor of ", tensor.dtype,
         " with shape ", shape_text(tensor), " has ", Bytes{tensor.bytes()});
  }
  return {end, Layout::dense(tensor.dtype, tensor.shape()), SpareBits::its_own};
}

ManyOptions many_options_of(const mfy_many_options* options) {
  const mfy_many_options given = read_struct(options);
  ManyOptions own{
      {enum_from_c(given.route, Route::none, Route::packed, "mfy_route"), given.source_ready, given.convert},
      given.wait,
      {},
      given.names};
  if (const mfy_block_indices* const blocks = given.blocks)
    own.blocks = {blocks->axis, blocks->count, {blocks->source, blocks->destination}};
  return own;
}

// Each of these two gives a function of a stream, its pairs and the options.

auto now(mfy_transfer* transfer) {
  return [=](Stream& stream, std::span<const Pair> pairs, const ManyOptions& options) {
    report(copy_many(stream, pairs, options), transfer);
  };
}

auto later(mfy_request** request) {
  return [=](Stream& stream, std::span<const Pair> pairs, const ManyOptions& options) {
    mfy_request*& result = required(request, "the request to fill in");
    result = to_c(start_copy_many(stream, pairs, options));
  };
}

/// `tensor` is one of the two sides.
template <class From, class To, class Go>
mfy_status with_pair(mfy_stream* stream, From from, To to, mfy_tensor* tensor, const mfy_copy_options* options, Go go) {
  return api_call([&] {
    Stream& on = from_c(stream);
    const Pair pair{array_of(on, from, source, tensor), array_of(on, to, destination, tensor)};
    go(on, {&pair, 1}, {from_c(options)});
  });
}

template <class Go>
mfy_status with_pairs(mfy_stream* stream, const mfy_pair* given, Size count, const mfy_many_options* options, Go go) {
  return api_call([&] {
    Stream& on = from_c(stream);
    const ManyOptions how = many_options_of(options);
    if (count != 0) host_range(&required(given, "the list of pairs"), bytes_for(count, sizeof *given));
    const auto pair_at = [&](Size i) {
      try {
        Pair pair{array_of(on, given[i].source, source), array_of(on, given[i].destination, destination)};
        if (how.blocks && options->blocks->source_is_stacked) pair[source].select_layer(i, count);
        if (how.blocks && options->blocks->destination_is_stacked) pair[destination].select_layer(i, count);
        return pair;
      } catch (const Failure& failure) {
        throw of_pair(failure, how.name_of_pair(i, count));
      }
    };
    if (count == 1) {
      const Pair only = pair_at(0);
      return go(on, {&only, 1}, how);
    }
    std::vector<Pair> pairs;
    pairs.reserve(count);
    for (Size i = 0; i < count; ++i) pairs.push_back(pair_at(i));
    go(on, pairs, how);
  });
}

}  // namespace

mfy_status mfy_copy_many(mfy_stream* stream, const mfy_pair* pairs, uint64_t count, const mfy_many_options* options,
                         mfy_transfer* transfer) {
  return with_pairs(stream, pairs, count, options, now(transfer));
}

mfy_status mfy_start_copy_many(mfy_stream* stream, const mfy_pair* pairs, uint64_t count,
                               const mfy_many_options* options, mfy_request** request) {
  return with_pairs(stream, pairs, count, options, later(request));
}

mfy_status mfy_tensor_upload(mfy_stream* stream, const void* source, uint64_t size, const mfy_layout* layout,
                             mfy_tensor* destination, const mfy_copy_options* options, mfy_transfer* transfer) {
  return with_pair(stream, HostElements{{source, size}, layout}, destination, destination, options, now(transfer));
}

mfy_status mfy_tensor_download(mfy_stream* stream, mfy_tensor* source, void* destination, uint64_t size,
                               const mfy_layout* layout, const mfy_copy_options* options, mfy_transfer* transfer) {
  return with_pair(stream, source, HostElements{{destination, size}, layout}, source, options, now(transfer));
}

mfy_status mfy_tensor_copy(mfy_stream* stream, mfy_tensor* source, mfy_tensor* destination,
                           const mfy_copy_options* options, mfy_transfer* transfer) {
  return with_pair(stream, source, destination, source, options, now(transfer));
}

mfy_status mfy_tensor_start_upload(mfy_stream* stream, const void* source, uint64_t size, const mfy_layout* layout,
                                   mfy_tensor* destination, const mfy_copy_options* options, mfy_request** request) {
  return with_pair(stream, HostElements{{source, size}, layout}, destination, destination, options, later(request));
}

mfy_status mfy_tensor_start_download(mfy_stream* stream, mfy_tensor* source, void* destination, uint64_t size,
                                     const mfy_layout* layout, const mfy_copy_options* options, mfy_request** request) {
  return with_pair(stream, source, HostElements{{destination, size}, layout}, source, options, later(request));
}

mfy_status mfy_tensor_start_copy(mfy_stream* stream, mfy_tensor* source, mfy_tensor* destination,
                                 const mfy_copy_options* options, mfy_request** request) {
  return with_pair(stream, source, destination, source, options, later(request));
}

mfy_status mfy_fill_array(mfy_stream* stream, const mfy_array* array, const void* element, uint64_t element_size) {
  return api_call([&] {
    Stream& on = from_c(stream);
    const Range value = host_range(element, element_size);
    fill(on, array_of(on, required(array, "the array"), destination), {value.data(), value.size()});
  });
}
