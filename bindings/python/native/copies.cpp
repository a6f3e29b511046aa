// Copies, batches, fills, and the synchronising of imports.
#include "copies.hpp"

#include "parts.hpp"

namespace binding {
namespace {

template <class Function, class... Arguments>
nb::object transfer(Function function, Arguments... arguments) {
  mfy_transfer moved{};
  call_allocating(function, arguments..., &moved);
  return transfer_object(moved);
}

nb::object copy(nb::handle context, nb::handle queue, const nb::tuple& sources, const nb::tuple& destinations,
                const nb::tuple& keys, int until, mfy_route route, bool convert) {
  const Items names(keys);
  Sides sides(context, queue, Items(sources), Items(destinations), names);
  return copy_pairs(sides, Until{until}, route, convert);
}

/// `chosen` is the axis, and for each side whether it is stacked, and its indices: an array of int64, or None.
nb::object copy_blocks(nb::handle context, nb::handle queue, const nb::tuple& sources, const nb::tuple& destinations,
                       const nb::tuple& chosen, int until, mfy_route route, bool convert) {
  Sides sides(context, queue, Items(sources), Items(destinations), {}, false);
  mfy_block_indices blocks{0, 0, nullptr, nullptr, nb::cast<bool>(chosen[1]), nb::cast<bool>(chosen[3]), {}};
  const auto indices_in = [&](nb::handle array) -> const std::int64_t* {
    if (array.is_none()) return nullptr;
    const HostArray list(array, 0);
    blocks.count = list.size() / sizeof(std::int64_t);
    return static_cast<const std::int64_t*>(list.data());
  };
  blocks.source = indices_in(chosen[2]);
  blocks.destination = indices_in(chosen[4]);
  auto axis = nb::cast<std::int64_t>(chosen[0]);
  if (axis < 0 && sides.pairs() != 0) {
    const std::int64_t rank = std::int64_t{sides.source(0).layout().rank} - (blocks.source_is_stacked ? 1 : 0);
    if (axis < -rank)
      throw Failure{MFY_ERROR_OUT_OF_RANGE,
                    "there is no axis " + std::to_string(axis) + " among " + std::to_string(rank)};
    axis += rank;
  }
  blocks.axis = static_cast<std::uint64_t>(axis);
  return copy_pairs(sides, Until{until}, route, convert, &blocks);
}

/// `element` may be False, and `memory` is a name.
nb::list upload_many(nb::handle context, nb::handle queue, const nb::tuple& sources, const nb::tuple& keys, int until,
                     nb::handle element, nb::handle memory, mfy_memory memory_number) {
  const Items names(keys);
  Sides sides(context, queue, Items(sources), {}, names);
  std::vector<nb::object> tensors(sources.size());
  upload(sides, Until{until}, element.ptr() == Py_False ? nb::handle() : element, memory, memory_number, tensors);
  nb::list all;
  for (const nb::object& tensor : tensors) all.append(tensor);
  return all;
}

/// A Tensor over each of other libraries' arrays, which keeps it alive, with its element and whether it is the host's.
nb::list tensors_over(nb::handle context, nb::handle queue, const nb::tuple& arrays) {
  Sides sides(context, queue, Items(arrays), {});
  nb::list all;
  for (std::size_t i = 0; i < arrays.size(); ++i) {
    Side& side = sides.source(i);
    const bool is_host_array = side.is_host_array();
    const mfy_layout layout = side.layout();
    sides.hold(side, false);
    Tensor tensor;
    check(is_host_array ? mfy_tensor_create(side.array.buffer, &layout, tensor.out())
                        : mfy_tensor_view(side.array.tensor, &layout, tensor.out()));
    all.append(nb::make_tuple(std::move(tensor), side.element, is_host_array));
  }
  return all;
}

/// One side of a copy of pieces: a buffer, or else host memory.
struct Flat {
  Flat(const Side& side, const char* name) : buffer(side.array.buffer) {
    const mfy_layout layout = side.layout();
    bool is_dense = false;
    check(mfy_layout_is_dense(&layout, MFY_ORDER_ROW_MAJOR, &is_dense));
    const auto bits = static_cast<std::uint64_t>(bits_in(layout.dtype));
    const std::string the_side = std::string("the ") + name + " of a copy of pieces ";
    if (!is_dense) throw Failure{MFY_ERROR_INVALID_ARGUMENT, the_side + "must be row-major and without gaps"};
    if (bits % 8 != 0)
      throw Failure{MFY_ERROR_UNSUPPORTED, the_side + "has elements smaller than a byte; view them as uint8"};
    element_size = bits / 8;
    size = layout.storage_bytes;
    if (side.array.tensor) buffer = span_of(side.array.tensor).buffer;
    if (side.is_host_array()) data = side.lowest(layout);
  }

  mfy_buffer buffer;
  void* data = nullptr;
  std::uint64_t size = 0;
  std::uint64_t element_size = 0;
};

/// Each side is a tuple of one. `pieces` is an array with the three fields of mfy_piece in each row.
nb::object copy_pieces(nb::handle context, nb::handle queue, const nb::tuple& source, const nb::tuple& destination,
                       nb::handle pieces, int until, mfy_route route) {
  Sides sides(context, queue, Items(source), Items(destination), {}, false);
  sides.check_types(false);
  const mfy_many_options many = sides.options_for(Until{until}, route, false);
  const bool downloads = sides.destination(0).is_host_array();
  if (downloads) sides.hold(sides.source(0), false);
  const bool uploads = !downloads && sides.source(0).is_host_array();
  const Flat from(sides.source(0), "source");
  const Flat to(sides.destination(0), "destination");
  const HostArray rows(pieces, 0);
  const mfy_pieces list{static_cast<const mfy_piece*>(rows.data()), rows.size() / sizeof(mfy_piece), to.element_size};
  const mfy_copy_options options{sizeof options, route, many.source_ready, false, {}};
  mfy_transfer moved{};
  sides.run([&](mfy_stream* stream) {
    // Ctrl-C must not leave a copy queued on the user's memory. So it can end only the wait for the work before.
    if (many.wait && !uploads && !downloads &&
        (Sides::is_in_sight(sides.source(0)) || Sides::is_in_sight(sides.destination(0)))) {
      check(mfy_stream_sync(stream));
      mfy_set_interrupt({});
    }
    check(uploads     ? mfy_upload_pieces(stream, from.data, from.size, to.buffer, list, &options, &moved)
          : downloads ? mfy_download_pieces(stream, from.buffer, to.data, to.size, list, &options, &moved)
                      : mfy_copy_pieces(stream, from.buffer, to.buffer, list, &options, &moved));
    if (many.wait) check(mfy_stream_sync(stream));
  });
  return transfer_object(moved);
}

}  // namespace

nb::object copy_pairs(Sides& sides, Until until, mfy_route route, bool convert, const mfy_block_indices* blocks) {
  sides.check_types(convert);
  mfy_many_options options = sides.options_for(until, route, convert);
  options.blocks = blocks;
  Few<mfy_pair, 1> pairs(sides.pairs());
  for (std::size_t i = 0; i < pairs.size(); ++i) pairs[i] = {sides.source(i).array, sides.destination(i).array};
  if (until == Until::started && !options.wait) {
    Request request;
    sides.run([&](mfy_stream* stream) {
      check(mfy_start_copy_many(stream, pairs.data(), pairs.size(), &options, request.out()));
    });
    return nb::cast(std::move(request));
  }
  mfy_transfer moved{};
  sides.run([&](mfy_stream* stream) { check(mfy_copy_many(stream, pairs.data(), pairs.size(), &options, &moved)); });
  return transfer_object(moved);
}

void upload(Sides& sides, Until until, nb::handle element, nb::handle memory, mfy_memory memory_number,
            std::span<nb::object> made) {
  const bool converts = element.is_valid();
  const mfy_dtype wanted = converts ? dtype_of(nb::cast<Element>(package->code.of(element))) : mfy_dtype{};
  for (std::size_t i = 0; converts && i < sides.pairs(); ++i)
    sides.check_type(i, sides.source(i).element, element, true);
  const mfy_many_options options = sides.options_for(until, MFY_ROUTE_NONE, converts);
  auto allocation = sized<mfy_allocate_options>();
  allocation.memory = memory_number;

  Few<Tensor, 1> tensors(sides.pairs());
  Few<mfy_pair, 1> pairs(sides.pairs());
  sides.run([&](mfy_stream* stream) {
    for (Tensor& tensor : tensors) {
      if (mfy_tensor* const of_first_attempt = tensor.take()) mfy_tensor_release(of_first_attempt);
    }
    for (std::size_t i = 0; i < pairs.size(); ++i) {
      mfy_array source = sides.source(i).array;
      mfy_layout layout;
      if (source.tensor) {
        check(mfy_tensor_get_layout(source.tensor, &layout));
        source = {source.tensor, {}, nullptr, layout.dtype, layout.rank, layout.shape, nullptr};
      }
      // FP4 and its pairs are the same bits.
      const bool regroups = converts && wanted.code == source.dtype.code && wanted.bits == source.dtype.bits;
      check(mfy_layout_dense(converts && !regroups ? wanted : source.dtype, source.rank, source.shape,
                             MFY_ORDER_ROW_MAJOR, &layout));
      if (regroups) check(mfy_layout_as_type(&layout, wanted, &layout));
      allocate_tensor(stream, layout, &allocation, tensors[i]);
      pairs[i] = {sides.source(i).array, {tensors[i].get(), {}, nullptr, {}, 0, nullptr, nullptr}};
    }
    check(mfy_copy_many(stream, pairs.data(), pairs.size(), &options, nullptr));
  });
  for (std::size_t i = 0; i < made.size(); ++i)
    made[i] =
        tensor_object(std::move(tensors[i]), sides.context(), converts ? element : sides.source(i).element, memory);
}

void bind_copies(nb::module_& module) {
  module.def("copy", copy);
  module.def("upload", upload_many);
  module.def("tensors_over", tensors_over);
  module.def("copy_blocks", copy_blocks);
  module.def("copy_pieces", copy_pieces);
  module.def("fill", [](const Stream& stream, const Tensor& dense, const nb::bytes& element) {
    call(mfy_fill, stream.get(), written_bytes(dense), element.c_str(), element.size());
  });
  module.def("publish", [](const Stream& stream, const Tensor& tensor) {
    return transfer(mfy_tensor_publish, stream.get(), tensor.get());
  });
  module.def("fetch", [](const Stream& stream, const Tensor& tensor) {
    return transfer(mfy_tensor_fetch, stream.get(), tensor.get());
  });
}

}  // namespace binding
