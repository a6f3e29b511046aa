// The entry points of memferry/c/batch.h.
#include "api/copy_boundary.hpp"
#include "transfer/batch_copy.hpp"

using namespace mfy;

namespace {

Transfer copy_list(Stream& stream, const Endpoints& ends, mfy_pieces given, CopyOptions options) {
  if (given.count != 0)
    host_range(&required(given.list, "the list of pieces"), bytes_for(given.count, sizeof(mfy_piece)));
  Pieces pieces;
  pieces.reserve(given.count);
  for (const mfy_piece& piece : std::span(given.list, given.count)) {
    pieces.push_back({{piece.source, piece.destination}, piece.count});
  }
  return copy_pieces(stream, ends, std::move(pieces), given.element_size, options);
}

Transfer copy_list(Stream& stream, const Endpoints& ends, const mfy_blocks* blocks, CopyOptions options) {
  const mfy_blocks given = read_struct(&required(blocks, "the description of the blocks"));
  return copy_blocks(stream, ends,
                     {given.block_size,
                      given.count,
                      {given.source_indices, given.destination_indices},
                      std::max<Size>(given.layers, 1),
                      {given.source_layer_stride, given.destination_layer_stride}},
                     options);
}

template <class From, class To, class List>
mfy_status run(mfy_stream* stream, From from, To to, List list, const mfy_copy_options* options,
               mfy_transfer* transfer) {
  return api_call([&] {
    Stream& on = from_c(stream);
    report(copy_list(on, {endpoint_of(on, from), endpoint_of(on, to)}, list, from_c(options)), transfer);
  });
}

}  // namespace

mfy_status mfy_upload_pieces(mfy_stream* stream, const void* source, uint64_t size, mfy_buffer destination,
                             mfy_pieces pieces, const mfy_copy_options* options, mfy_transfer* transfer) {
  return run(stream, HostMemory{source, size}, destination, pieces, options, transfer);
}

mfy_status mfy_download_pieces(mfy_stream* stream, mfy_buffer source, void* destination, uint64_t size,
                               mfy_pieces pieces, const mfy_copy_options* options, mfy_transfer* transfer) {
  return run(stream, source, HostMemory{destination, size}, pieces, options, transfer);
}

mfy_status mfy_copy_pieces(mfy_stream* stream, mfy_buffer source, mfy_buffer destination, mfy_pieces pieces,
                           const mfy_copy_options* options, mfy_transfer* transfer) {
  return run(stream, source, destination, pieces, options, transfer);
}

mfy_status mfy_upload_blocks(mfy_stream* stream, const void* source, uint64_t size, mfy_buffer destination,
                             const mfy_blocks* blocks, const mfy_copy_options* options, mfy_transfer* transfer) {
  return run(stream, HostMemory{source, size}, destination, blocks, options, transfer);
}

mfy_status mfy_download_blocks(mfy_stream* stream, mfy_buffer source, void* destination, uint64_t size,
                               const mfy_blocks* blocks, const mfy_copy_options* options, mfy_transfer* transfer) {
  return run(stream, source, HostMemory{destination, size}, blocks, options, transfer);
}

mfy_status mfy_copy_blocks(mfy_stream* stream, mfy_buffer source, mfy_buffer destination, const mfy_blocks* blocks,
                           const mfy_copy_options* options, mfy_transfer* transfer) {
  return run(stream, source, destination, blocks, options, transfer);
}
