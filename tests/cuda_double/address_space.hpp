// The unified address space: which block an address belongs to, and who may touch it.
#pragma once

#include "state.hpp"

namespace cuda_double {

/// A block as seen through one of its addresses. Without a block, the address is unknown to the driver.
struct View {
  std::shared_ptr<Block> block;
  std::uintptr_t begin = 0;

  std::uintptr_t end() const { return begin + block->extent; }
};

/// The lowest view that shares a byte with the range.
View first_overlap(std::uintptr_t begin, std::size_t size);
inline View view_at(std::uintptr_t address) { return first_overlap(address, 1); }

/// Free addresses that the host cannot touch, starting `phase` bytes after a multiple of `alignment`.
std::uintptr_t place_on_device(std::size_t size, std::size_t alignment, std::size_t phase);

void add_block(const std::shared_ptr<Block>& block);
void remove_block(const std::shared_ptr<Block>& block);
/// Returns how many blocks the context had.
std::size_t remove_blocks_of(const Context& context);

/// Whether the context's kernels can use addresses in this view.
bool is_reachable(const Context& context, const View& view);

/// How a caller says an address is to be read.
enum class Side { host, device, either };

/// One end of a copy. Refuses a range that is not wholly one block or wholly pageable.
Operand copy_operand(const Context& context, std::uintptr_t address, std::size_t size, Side side,
                     CudaDoubleAccess access);
/// Memory touched by code on the device. Refuses what that code could not reach.
Operand device_operand(const Context& context, std::uintptr_t address, std::size_t size, CudaDoubleAccess access);

}  // namespace cuda_double
