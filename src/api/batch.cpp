// The entry points of memferry/c/batch.h.
#include "api/boundary.hpp"
#include "buffer/allocate.hpp"
#include "transfer/batch_copy.hpp"

using namespace mfy;

namespace {

struct HostMemory {
  const void* data;
  Size size;
};

Operand operand_of(HostMemory memory) { return Operand::of(host_range(memory.data, memory.size)); }
Operand operand_of(mfy_buffer buffer) { return Operand::of(from_c(buffer)); }

Transfer copy_list(Stream& stream, const Operand& from, const Operand& to, mfy_pieces given, Route forced) {
  if (given.count != 0)
    host_range(&required(given.list, "the list of pieces"), bytes_for(given.count, sizeof(mfy_piece)));
  Pieces pieces;
  pieces.reserve(given.count);
  for (const mfy_piece& piece : std::span(given.list, given.count)) {
    pieces.push_back({{piece.source, piece.destination}, piece.count});
  }
  return copy_pieces(stream, from, to, std::move(pieces), given.element_size, forced);
}

Transfer copy_list(Stream& stream, const Operand& from, const Operand& to, const mfy_blocks* blocks, Route forced) {
  const mfy_blocks given = read_struct(&required(blocks, "the description of the blocks"));
  return copy_blocks(stream, from, to,
                     {given.block_size,
                      given.count,
                      {given.source_indices, given.destination_indices},
                      std::max<Size>(given.layers, 1),
                      {given.source_layer_stride, given.destination_layer_stride}},
                     forced);
}

template <class From, class To, class List>
mfy_status run(mfy_stream* stream, From from, To to, List list, const mfy_copy_options* options,
               mfy_transfer* transfer) {
  return api_call([&] {
    report(copy_list(from_c(stream), operand_of(from), operand_of(to), list, forced_route(options)), transfer);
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
