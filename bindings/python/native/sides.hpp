// The arrays of one copy, as the C API's descriptors.
//
// Tensors, NumPy's arrays of numbers, and the objects of DLPack's exchange table are read here. For any other, and for
// any message about types, the package's `Sides` is asked. It is made only then.
#pragma once

#include <array>
#include <span>
#include <vector>

#include "layouts.hpp"

namespace binding {

/// What a copy waits for. _copy.py has the same numbers.
enum class Until : int {
  done,
  queued,  // which it is even on pinned arrays
  read,    // the sources may be changed
  started  // as a Request
};

/// References that outlast the call.
using Objects = std::span<PyObject* const>;

/// A list of fixed length, which allocates only if it is longer than `room`.
template <class T, std::size_t room>
class Few : public std::span<T> {
 public:
  explicit Few(std::size_t count) : many_(count > room ? count : 0) {
    std::span<T>::operator=({count > room ? many_.data() : few_.data(), count});
  }
  Few(const Few&) = delete;
  Few& operator=(const Few&) = delete;

 private:
  std::array<T, room> few_;
  std::vector<T> many_;
};

/// The items of a tuple, whose own array the stable ABI hides.
struct Items : Few<PyObject*, 2> {
  explicit Items(const nb::tuple& tuple) : Few(tuple.size()) {
    for (std::size_t i = 0; i < size(); ++i) (*this)[i] = tuple[i].ptr();
  }
};

struct Produced;

/// One array, for the length of a call. Is destroyed with the GIL held.
class Side {
 public:
  Side() { view_.obj = nullptr; }  // NOLINT(*-member-init): the rest of it, and the numbers, are filled in when needed
  Side(const Side&) = delete;
  Side& operator=(const Side&) = delete;
  ~Side() {
    if (view_.obj) PyBuffer_Release(&view_);
  }

  /// Of host memory, from its lowest element.
  mfy_layout layout() const;
  /// Where that is.
  char* lowest(const mfy_layout& its_layout) const;
  bool is_host_array() const { return !array.tensor && !array.buffer.allocation; }

  mfy_array array{};
  nb::handle element;  // the package's

 private:
  friend class Sides;
  static constexpr char held_name[] = "buffer";

  void describe_array(nb::handle given, nb::handle its_element);
  void describe(const Produced& produced);

  nb::object keeper_;  // of the memory
  nb::object own_element_;
  nb::object origin_;  // the package's tensor, if that has a PyTorch tensor's memory
  nb::handle written_torch_tensor_;
  Handle<mfy_allocation, mfy_allocation_release, held_name> held_;
  bool read_only_ = false;
  bool is_foreign_ = false;  // a tensor over another library's memory
  Py_buffer view_;
  std::array<std::int64_t, 12> few_numbers_;  // the shape, then the strides
  std::vector<std::int64_t> many_numbers_;
};

class Sides {
 public:
  /// `keys` name the pairs, or are empty, and outlast this. Of sides that are not `whole`, only some elements are
  /// copied.
  Sides(nb::handle context, nb::handle queue, Objects sources, Objects destinations, Objects keys = {},
        bool whole = true);

  /// A side that was given as one array stands for all its layers.
  Side& source(std::size_t pair) { return sides_[sources_ == 1 ? 0 : pair]; }
  Side& destination(std::size_t pair) { return sides_[sources_ + (sides_.size() == sources_ + 1 ? 0 : pair)]; }
  nb::handle context() const { return context_; }
  std::size_t pairs() const { return pairs_; }

  /// Checks pair by pair what the library cannot know: its types of bytes may be records, or dates.
  void check_types(bool convert);
  void check_type(std::size_t pair, nb::handle given, nb::handle taken, bool convert);
  /// Makes the sides ready for that, and fills in what follows from it.
  mfy_many_options options_for(Until until, mfy_route route, bool convert);
  /// Gives host memory a buffer that keeps it alive under queued work.
  void hold(Side& side, bool only_if_pinned);
  /// Whether the user sees its memory change. Does not need the GIL.
  static bool is_in_sight(const Side& side);

  /// Runs `body(stream)` in the library, perhaps twice, and then tells the destinations' owners of the write.
  template <class Body>
  void run(Body&& body) {
    try {
      mfy_stream* const stream = stream_.get();
      allocating([&] {
        if (stream_.implicit) wait_for_other_streams();
        body(stream);
      });
    } catch (const Failure& failure) {
      recover_from(failure);
    } catch (const nb::python_error&) {  // Ctrl-C, perhaps with the write queued
      note_writes();
      throw;
    }
    finish();
  }

 private:
  void read(Side& side, nb::handle given, bool writes, std::size_t pair);
  void read_view(Side& side, nb::handle view, bool writes);
  bool read_producer(Side& side, nb::handle given, bool writes);
  bool is_pageable(const Side& side);
  const Device& device();
  nb::handle in_package();
  /// Empty for a lone pair.
  std::string prefix_for(std::size_t pair) const;
  void wait_for_other_streams() const;
  [[noreturn]] void recover_from(const Failure& failure);
  void note_writes();
  void finish();

  const nb::handle context_, queue_;
  const Objects keys_;
  const Stream& stream_;
  const bool whole_;
  const std::size_t sources_, pairs_;
  Few<Side, 2> sides_;
  nb::object in_package_, device_;
  nb::handle bump_versions_;
  Py_ssize_t written_torch_tensors_ = 0;
  std::array<nb::handle, 2> last_checked_;
  std::vector<nb::object> names_;
  std::vector<const char*> name_texts_;
};

}  // namespace binding
