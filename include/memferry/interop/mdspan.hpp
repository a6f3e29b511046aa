// Between memferry and any mdspan: the standard's, Kokkos' or CUDA's. Include yours: this header needs none.
#pragma once

#include <array>
#include <memferry/tensor.hpp>
#include <tuple>
#include <utility>

namespace memferry {

/// One whose elements lie at a plain pointer.
template <class View>
concept Mdspan = Element<typename View::element_type> && requires(const View& view) {
  { view.data_handle() } -> std::convertible_to<typename View::element_type*>;
  { view.accessor().access(view.data_handle(), 0) } -> std::same_as<typename View::element_type&>;
  view.mapping().required_span_size();
} && View::is_always_strided();

/// The same host memory, as one side of a copy or of a message.
template <Mdspan View>
HostTensor<typename View::element_type> host_tensor(const View& view) {
  using T = typename View::element_type;
  Shape shape;
  std::vector<std::int64_t> strides;
  if constexpr (View::rank() != 0) {
    for (std::size_t axis = 0; axis < View::rank(); ++axis) {
      shape.push_back(static_cast<std::size_t>(view.extent(axis)));
      strides.push_back(static_cast<std::int64_t>(view.stride(axis)) * std::int64_t{sizeof(T)});
    }
  }
  const std::span<T> all(view.data_handle(), static_cast<std::size_t>(view.mapping().required_span_size()));
  return {all, Layout::strided(dtype_of<std::remove_const_t<T>>, shape, strides)};
}

/// A mapped Tensor as a `View`, for as long as the mapping lasts. Throws `size_mismatch` unless that has its rank and
/// its static extents, and `invalid_argument` unless that can have its strides, as one with `layout_stride` mostly can.
template <Mdspan View, Element T>
  requires std::convertible_to<T (*)[], typename View::element_type (*)[]>  // NOLINT(*-avoid-c-arrays)
View mdspan_of(const TensorMapping<T>& mapped) {
  using Index = typename View::index_type;
  using Extents = typename View::extents_type;
  using Mapping = typename View::mapping_type;
  const Layout& layout = mapped.layout();
  bool has_shape = layout.rank() == View::rank() && layout.dtype().size_bits() == 8 * sizeof(T) &&
                   std::in_range<Index>(layout.storage_bytes() / sizeof(T));
  bool has_strides = true;
  std::array<Index, View::rank()> extents{}, strides{};
  for (std::size_t axis = 0; has_shape && axis != View::rank(); ++axis) {
    const std::size_t count = layout.shape(axis);
    const std::int64_t stride = count > 1 && layout.size() != 0 ? layout.stride(axis) : std::int64_t{sizeof(T)};
    has_shape = std::in_range<Index>(count) &&
                (View::static_extent(axis) == std::dynamic_extent || View::static_extent(axis) == count);
    has_strides = has_strides && stride > 0 && stride % std::int64_t{sizeof(T)} == 0;
    extents[axis] = static_cast<Index>(count);
    strides[axis] = static_cast<Index>(stride / std::int64_t{sizeof(T)});
  }
  if (!has_shape) throw Error(ErrorCode::size_mismatch, "that kind of mdspan cannot have the tensor's shape");
  const auto refuse = [] {
    throw Error(ErrorCode::invalid_argument, "that kind of mdspan cannot have the tensor's strides");
  };
  if (!has_strides) refuse();
  const auto shape = std::make_from_tuple<Extents>(extents);
  if constexpr (std::constructible_from<Mapping, Extents>) {
    const Mapping dense{shape};
    if constexpr (View::rank() != 0) {
      for (std::size_t axis = 0; axis < View::rank(); ++axis) {
        if (extents[axis] > 1 && layout.size() != 0 && dense.stride(axis) != strides[axis]) refuse();
      }
    }
    return View(mapped.data(), dense);
  } else {
    // Each library wants its own kind of array here.
    auto own = Mapping().strides();
    for (std::size_t axis = 0; axis != View::rank(); ++axis) own[axis] = strides[axis];
    return View(mapped.data(), Mapping(shape, own));
  }
}

/// The mapping would end at once.
template <class View, Element T>
void mdspan_of(TensorMapping<T>&&) = delete;

}  // namespace memferry
