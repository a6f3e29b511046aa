// Scoped host access to a Buffer.
#pragma once

#include <memferry/c/map.h>

#include <memferry/buffer.hpp>

namespace memferry {

/// A contiguous range of a Buffer's elements. It keeps the Buffer and the Stream alive. While it lasts, commands on any
/// part of the allocation throw `busy`, except that a read mapping lets others read.
template <Element T>
class [[nodiscard]] Mapping {
 public:
  Mapping() = default;
  Mapping(Mapping&& other) noexcept
      : mapping_(std::exchange(other.mapping_, nullptr)), elements_(std::exchange(other.elements_, {})) {}
  Mapping& operator=(Mapping other) noexcept {
    std::swap(mapping_, other.mapping_);
    std::swap(elements_, other.elements_);
    return *this;
  }
  /// Queues the unmap on the mapping's stream. If that fails, the failure sticks to the stream.
  ~Mapping() { mfy_unmap(mapping_); }

  /// The same now, and throws if it fails.
  void unmap() {
    elements_ = {};
    detail::check(mfy_unmap(std::exchange(mapping_, nullptr)));
  }

  std::span<T> span() const noexcept { return elements_; }
  T* data() const noexcept { return elements_.data(); }
  T* begin() const noexcept { return data(); }
  T* end() const noexcept { return data() + size(); }
  std::size_t size() const noexcept { return elements_.size(); }
  std::size_t size_bytes() const noexcept { return elements_.size_bytes(); }
  bool empty() const noexcept { return elements_.empty(); }
  T& operator[](std::size_t index) const noexcept { return elements_[index]; }

 private:
  friend class Stream;
  template <Element U>
  friend class TensorMapping;
  Mapping(mfy_stream* stream, mfy_buffer buffer, mfy_map_mode mode) {
    void* data = nullptr;
    detail::check(mfy_map(stream, buffer, mode, &mapping_, &data));
    elements_ = {static_cast<T*>(data), buffer.size / sizeof(T)};
  }

  mfy_mapping* mapping_ = nullptr;
  std::span<T> elements_;
};

}  // namespace memferry
