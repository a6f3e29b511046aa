// The sides of a copy of many arrays.
#pragma once

#include <memferry/c/many.h>

#include <memferry/batch.hpp>
#include <memferry/tensor.hpp>
#include <memferry/transfer.hpp>
#include <utility>

namespace memferry {

/// A Tensor, a HostTensor, a Buffer or a host range, as one side of a pair. Like a span, it does not own host memory.
/// A Buffer or a range counts as dense and row-major, in the shape of the other side.
template <bool is_written>
class AnyArray {
 public:
  AnyArray(Tensor tensor) : tensor_(std::move(tensor)), kind_(Kind::tensor) {}
  template <Element T>
    requires(!is_written || !std::is_const_v<T>)
  AnyArray(const HostTensor<T>& host)
      : dtype_(host.layout().dtype()),
        shape_(host.layout().shape()),
        strides_(host.layout().strides()),
        kind_(Kind::host_tensor) {
    const Layout& layout = host.layout();
    const std::size_t units_in_byte = dtype_.size_bits() % 8 == 0 ? 1 : 8;
    if (layout.size() == 0) return;
    if (layout.storage_bytes() > host.span().size_bytes() || layout.offset() % units_in_byte != 0) {
      throw Error(ErrorCode::out_of_range, "a HostTensor's layout reaches outside its range, or starts inside a byte");
    }
    data_ = std::as_bytes(host.span()).data() + layout.offset() / units_in_byte;
  }
  template <Element T>
    requires(!is_written || !std::is_const_v<T>)
  AnyArray(Buffer<T> buffer) : AnyArray(std::type_identity<T>(), buffer.size()) {
    buffer_ = Buffer<const std::byte>::from_c(buffer.release_c());
  }
  template <LastingHostRange R>
    requires(!is_written || !std::is_const_v<ElementOf<R>>)
  AnyArray(R&& range) : AnyArray(std::type_identity<ElementOf<R>>(), std::ranges::size(range)) {
    data_ = std::ranges::data(range);
  }

  /// It points into this object, and into `shape` if it takes that of `other`.
  template <bool other_is_written>
  mfy_array c_handle(const AnyArray<other_is_written>& other, Shape& shape) const {
    if (kind_ == Kind::tensor && !tensor_.c_handle()) throw Error(ErrorCode::invalid_argument, "the tensor is null");
    const auto as = [this](DType type, const Shape& lengths) {
      return mfy_array{tensor_.c_handle(),
                       buffer_.c_handle(),
                       data_,
                       type.c_handle(),
                       static_cast<std::uint32_t>(lengths.size()),
                       lengths.data(),
                       strides_.empty() ? nullptr : strides_.data()};
    };
    if (kind_ != Kind::flat || other.is_flat()) return as(dtype_, shape_);
    const Layout wanted = other.dense_layout();
    const bool is_same_type = stands_for_(wanted.dtype());
    const bool fits =
        is_same_type ? shape_[0] * (dtype_.size_bits() / 8) == wanted.size_bytes() : shape_[0] == wanted.size();
    return fits ? as(is_same_type ? wanted.dtype() : dtype_, shape = wanted.shape()) : as(dtype_, shape_);
  }
  bool is_flat() const { return kind_ == Kind::flat; }
  Layout dense_layout() const {
    return kind_ == Kind::tensor ? Layout::dense(tensor_.dtype(), tensor_.shape()) : Layout::dense(dtype_, shape_);
  }

 private:
  enum class Kind { tensor, host_tensor, flat };

  template <class T>
  AnyArray(std::type_identity<T>, std::size_t count)
      : dtype_(dtype_of<std::remove_const_t<T>>),
        shape_{count},
        stands_for_(detail::stands_for<T>),
        kind_(Kind::flat) {}

  Tensor tensor_;
  Buffer<const std::byte> buffer_;
  const void* data_ = nullptr;
  DType dtype_;
  Shape shape_;
  std::vector<std::int64_t> strides_;
  bool (*stands_for_)(DType) = nullptr;
  Kind kind_;
};

/// A list of those in braces, which may be of mixed kinds, or any range of one kind.
template <bool is_written>
class ArrayList {
 public:
  ArrayList(std::initializer_list<AnyArray<is_written>> list) : arrays(list) {}
  template <std::ranges::input_range R>
    requires std::convertible_to<std::conditional_t<std::ranges::borrowed_range<R>, std::ranges::range_reference_t<R>,
                                                    std::ranges::range_value_t<R>>,
                                 AnyArray<is_written>>
  ArrayList(R&& list) {
    for (auto&& each : list) arrays.push_back(each);
  }

  std::vector<AnyArray<is_written>> arrays;
};

/// One side of a copy of blocks: a list of layers, or one array. Beside a list, an array has the layers as its first
/// axis.
template <bool is_written>
class Layers : public ArrayList<is_written> {
 public:
  using ArrayList<is_written>::ArrayList;
  Layers(const Tensor& all) : ArrayList<is_written>{AnyArray<is_written>(all)}, is_one_array(true) {}
  template <Element T>
    requires(!is_written || !std::is_const_v<T>)
  Layers(const HostTensor<T>& all) : ArrayList<is_written>{AnyArray<is_written>(all)}, is_one_array(true) {}

  bool is_one_array = false;
};

/// Along `axis` of each layer, block source[i] goes to block destination[i].
struct BlockIndices {
  Blocks::Indices source{};  ///< One of the two lists may be left out, and is then 0, 1, 2, ...
  Blocks::Indices destination{};
  std::size_t axis = 0;
};

namespace detail {

/// Two sides with different numbers, which only a copy that converts takes.
template <class Source, class Destination>
concept Convertible =
    (IsBuffer<Destination> || (IsBuffer<Source> && LastingHostRange<Destination>)) &&
    !SameElement<SideElement<Source>, SideElement<Destination>> && !std::is_const_v<SideElement<Destination>> &&
    (dtype_of<SideElement<Destination>>.code == MFY_DTYPE_FLOAT ||
     dtype_of<SideElement<Destination>>.code == MFY_DTYPE_BFLOAT);

/// The descriptor of an array that has no other side. The array outlives it.
class LoneArray {
 public:
  template <bool is_written>
  explicit LoneArray(const AnyArray<is_written>& array) : c_(array.c_handle(array, unused_)) {}
  const mfy_array* get() const { return &c_; }

 private:
  Shape unused_;
  mfy_array c_;
};

/// Calls `use(element)` with a number as that of `type`, if that is a float, or an integer that holds it.
template <class T, class Use>
void as_element_of(DType type, const T& value, Use&& use) {
  const auto tries = [&]<class Element>(Element) {
    if (type != dtype_of<Element>) return false;
    if constexpr (std::is_floating_point_v<Element> ? std::is_arithmetic_v<T> : std::is_integral_v<T>) {
      if constexpr (std::is_integral_v<Element>) {
        if (!std::in_range<Element>(+value))
          throw Error(ErrorCode::out_of_range, std::to_string(+value) + " is no " + to_string(type));
      }
      use(static_cast<Element>(value));
      return true;
    }
    return false;
  };
  const auto tries_each = [&](auto... kinds) { return (tries(kinds) || ...); };
  if (tries_each(float{}, double{}, std::int8_t{}, std::int16_t{}, std::int32_t{}, std::int64_t{}, std::uint8_t{},
                 std::uint16_t{}, std::uint32_t{}, std::uint64_t{})) {
    return;
  }
  check_element<T>(type);
  use(value);
}

/// The arguments of mfy_copy_many. The lists outlive it.
struct Pairs {
  Pairs(const ArrayList<false>& sources, const ArrayList<true>& destinations, CopyOptions given,
        mfy_block_indices* blocks = nullptr)
      : options{
            sizeof options, static_cast<mfy_route>(given.route), given.source_ready, given.convert, false, {}, blocks,
            nullptr} {
    const bool one_source = blocks && blocks->source_is_stacked;
    const bool one_destination = blocks && blocks->destination_is_stacked;
    if (!one_source && !one_destination && sources.arrays.size() != destinations.arrays.size()) {
      throw Error(ErrorCode::size_mismatch, "there are " + std::to_string(sources.arrays.size()) + " sources and " +
                                                std::to_string(destinations.arrays.size()) + " destinations");
    }
    shapes.resize(one_source ? destinations.arrays.size() : sources.arrays.size());
    for (std::size_t i = 0; i < shapes.size(); ++i) {
      const auto& from = sources.arrays[one_source ? 0 : i];
      const auto& to = destinations.arrays[one_destination ? 0 : i];
      if (blocks && (from.is_flat() || to.is_flat()))
        throw Error(ErrorCode::invalid_argument, "a layer needs a layout");
      list.push_back({from.c_handle(to, shapes[i]), to.c_handle(from, shapes[i])});
    }
  }

  mfy_many_options options;
  std::vector<Shape> shapes;
  std::vector<mfy_pair> list;
};

inline mfy_block_indices to_c(const BlockIndices& blocks, bool one_source, bool one_destination) {
  const mfy_blocks lists = to_c(Blocks{.source = blocks.source, .destination = blocks.destination}, 1);
  return {blocks.axis,
          lists.count,
          lists.source_indices,
          lists.destination_indices,
          one_source && !one_destination,
          one_destination && !one_source,
          {}};
}

}  // namespace detail
}  // namespace memferry
