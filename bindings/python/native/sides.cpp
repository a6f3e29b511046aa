#include "sides.hpp"

#include <algorithm>

#include "producers.hpp"

namespace binding {
namespace {

template <class Native>
const Native& native(nb::handle object) {
  return *nb::inst_ptr<Native>(object);
}

}  // namespace

mfy_layout Side::layout() const {
  mfy_layout made;
  check(array.tensor    ? mfy_tensor_get_layout(array.tensor, &made)
        : array.strides ? mfy_layout_strided(array.dtype, array.rank, array.shape, array.strides, &made)
                        : mfy_layout_dense(array.dtype, array.rank, array.shape, MFY_ORDER_ROW_MAJOR, &made));
  return made;
}

char* Side::lowest(const mfy_layout& its_layout) const {
  return static_cast<char*>(
      pointer_at(number_of(array.data) - its_layout.offset / (bits_in(array.dtype) % 8 == 0 ? 1 : 8)));
}

void Side::describe_array(nb::handle given, nb::handle its_element) {
  // Without a format, NumPy exports every element type.
  if (PyObject_GetBuffer(given.ptr(), &view_, PyBUF_STRIDES) != 0) throw nb::python_error();
  static_assert(std::is_same_v<Py_ssize_t, std::int64_t>);
  keeper_ = nb::borrow(given);
  element = its_element;
  read_only_ = view_.readonly != 0;
  array.data = view_.buf;
  array.dtype = dtype_of(nb::cast<Element>(package->code.of(element)));
  array.rank = static_cast<std::uint32_t>(view_.ndim);
  array.shape = reinterpret_cast<const std::uint64_t*>(view_.shape);
  array.strides = view_.strides;
}

void Side::describe(const Produced& produced) {
  const dlpack::Elements& given = produced.elements;
  const auto rank = static_cast<std::size_t>(given.rank);
  if (rank > MFY_MAX_RANK) throw Failure{MFY_ERROR_INVALID_ARGUMENT, "a tensor has at most 64 axes"};
  if (2 * rank > few_numbers_.size()) many_numbers_.resize(2 * rank);
  std::int64_t* const numbers = many_numbers_.empty() ? few_numbers_.data() : many_numbers_.data();
  array.dtype = dtype_of(element_of(given.dtype));
  const std::int64_t bits = bits_in(array.dtype);
  for (std::size_t axis = 0; axis < rank; ++axis) {
    numbers[axis] = given.shape[axis];
    // Producers put anything where a stride does not matter.
    numbers[rank + axis] =
        given.strides && given.shape[axis] > 1 ? given.strides[axis] * (bits % 8 == 0 ? bits / 8 : bits) : 0;
  }
  array.data = pointer_at(number_of(given.data) + given.byte_offset);
  array.rank = static_cast<std::uint32_t>(rank);
  array.shape = reinterpret_cast<const std::uint64_t*>(numbers);
  array.strides = given.strides ? numbers + rank : nullptr;
}

Sides::Sides(nb::handle context, nb::handle queue, Objects sources, Objects destinations, Objects keys, bool whole)
    : context_(context),
      queue_(queue),
      keys_(keys),
      stream_(native<Stream>(queue)),
      whole_(whole),
      sources_(sources.size()),
      pairs_(std::max(sources_, destinations.size())),
      sides_(sources_ + destinations.size()) {
  for (std::size_t i = 0; i < sides_.size(); ++i) {
    const bool writes = i >= sources_;
    const Objects all = writes ? destinations : sources;
    const std::size_t pair = writes ? i - sources_ : i;
    try {
      read(sides_[i], all[pair], writes, pair);
      if (writes && sides_[i].read_only_) throw Failure{MFY_ERROR_READ_ONLY, "the destination is read-only"};
    } catch (Failure& failure) {
      if (all.size() == pairs_) failure.message.insert(0, prefix_for(pair));
      throw;
    }
  }
}

void Sides::read(Side& side, nb::handle given, bool writes, std::size_t pair) {
  if (given.type().is(package->array_type)) {
    if (PyObject* const element = PyDict_GetItem(package->plain_elements.ptr(), package->dtype.of(given).ptr()))
      return side.describe_array(given, element);
  } else if (!given.type().is(package->tensor_type) && read_producer(side, given, writes)) {
    return;
  } else if (is_view_type(given.type())) {
    return read_view(side, given, writes);
  }
  const nb::object answer = in_package().attr("plain")(given, writes, prefix_for(pair).c_str());
  const nb::object plain = answer[0];
  side.own_element_ = answer[1];
  side.is_foreign_ = is_view_type(plain.type());
  side.is_foreign_ ? read_view(side, plain, false) : side.describe_array(plain, side.own_element_);
  if (side.is_foreign_) side.read_only_ = mfy_tensor_is_read_only(side.array.tensor);
}

void Sides::read_view(Side& side, nb::handle view, bool writes) {
  side.keeper_ = package->handle.of(view);
  side.array.tensor = native<Tensor>(side.keeper_).get();
  side.element = side.own_element_ = package->element.of(view);
  if (!writes) return;
  side.read_only_ = mfy_tensor_is_read_only(side.array.tensor);
  if (!package->origin.of(view).is_none()) side.origin_ = nb::borrow(view);
}

bool Sides::read_producer(Side& side, nb::handle given, bool writes) {
  Produced produced;
  if (!read_by_table(given, produced)) return false;
  if (produced.is_on_host()) {
    side.describe(produced);
    side.keeper_ = std::move(produced.keeper);
  } else {
    const dlpack::Where where = produced.elements.device;
    const nb::object home =
        in_package().attr("follow")(static_cast<std::int32_t>(where.type), where.id, number_of(produced.stream));
    if (home.is_none()) return false;
    side.keeper_ = nb::cast(import_tensor(native<Device>(home), produced.keeper, false));
    side.array.tensor = native<Tensor>(side.keeper_).get();
    side.is_foreign_ = true;
  }
  side.element = element_object(element_of(produced.elements.dtype));
  side.read_only_ = produced.read_only;
  if (writes && produced.bump_versions) {
    bump_versions_ = produced.bump_versions;
    side.written_torch_tensor_ = given;
    ++written_torch_tensors_;
  }
  return true;
}

void Sides::check_type(std::size_t pair, nb::handle given, nb::handle taken, bool convert) {
  if (given.is(taken) || (given.is(last_checked_[0]) && taken.is(last_checked_[1]))) return;
  package->sides_type.attr("check_types")(given, taken, convert, prefix_for(pair).c_str());
  last_checked_ = {given, taken};
}

void Sides::check_types(bool convert) {
  for (std::size_t i = 0; i < pairs_; ++i) check_type(i, source(i).element, destination(i).element, convert);
}

bool Sides::is_in_sight(const Side& side) {
  if (!side.array.tensor) return true;
  auto info = sized<mfy_buffer_info>();
  check(mfy_buffer_get_info(buffer_of(side.array.tensor), &info));
  return info.memory == MFY_MEMORY_PINNED || info.memory == MFY_MEMORY_BORROWED || info.zero_copy;
}

bool Sides::is_pageable(const Side& side) {
  if (!side.is_host_array()) return false;
  bool found = false;
  auto info = sized<mfy_pin_info>();
  call(mfy_find_pinned, device().get(), side.array.data, &found, &info);
  return !found;
}

void Sides::hold(Side& side, bool only_if_pinned) {
  if (!side.is_host_array()) return;
  const mfy_layout layout = side.layout();
  const char* const lowest = side.lowest(layout);
  if (layout.storage_bytes == 0) return;
  if (only_if_pinned) {
    bool found = false;
    auto info = sized<mfy_pin_info>();
    call(mfy_find_pinned, device().get(), lowest, &found, &info);
    if (!found || number_of(lowest) + layout.storage_bytes > number_of(info.base) + info.size) return;
  }
  const auto attach = [&](auto function, auto options) {
    options.read_only = side.read_only_;
    hand_over(side.keeper_, [&](mfy_owner owner) {
      options.owner = owner;
      call_allocating(function, device().get(), lowest, layout.storage_bytes, &options, &side.array.buffer);
    });
  };
  only_if_pinned ? attach(mfy_pin, sized<mfy_pin_options>()) : attach(mfy_borrow, sized<mfy_borrow_options>());
  *side.held_.out() = side.array.buffer.allocation;
}

mfy_many_options Sides::options_for(Until until, mfy_route route, bool convert) {
  auto options = sized<mfy_many_options>();
  options.route = route;
  options.convert = convert;
  options.wait =
      until == Until::done || stream_.implicit || (in_package_ && nb::cast<bool>(in_package_.attr("must_wait")));
  const auto sources_end = sides_.begin() + static_cast<std::ptrdiff_t>(sources_);
  if (until == Until::read && !options.wait) {
    // An array is read by the copy itself. A tensor is waited for if its owner may use it once this returns.
    options.wait = std::ranges::any_of(sides_, &Side::is_foreign_) ||
                   std::any_of(sides_.begin(), sources_end,
                               [](const Side& side) { return side.array.tensor && is_in_sight(side); });
  } else if (!options.wait) {
    for (Side& side : sides_) hold(side, until == Until::queued);
  }
  options.source_ready =
      stream_.pageable_is_ready &&
      std::all_of(sides_.begin(), sources_end, [this](const Side& side) { return is_pageable(side); });
  if (keys_.empty()) return options;
  for (const nb::handle key : keys_)
    name_texts_.push_back(nb::borrow<nb::str>(names_.emplace_back(nb::repr(key))).c_str());
  options.names = name_texts_.data();
  return options;
}

const Device& Sides::device() {
  if (!device_) device_ = context_.attr("handle");
  return native<Device>(device_);
}

nb::handle Sides::in_package() {
  if (!in_package_) in_package_ = package->sides_type(context_, queue_, whole_);
  return in_package_;
}

std::string Sides::prefix_for(std::size_t pair) const {
  if (!keys_.empty()) return nb::repr(keys_[pair]).c_str() + std::string(": ");
  return pairs_ == 1 ? "" : (whole_ ? "pair " : "layer ") + std::to_string(pair) + ": ";
}

void Sides::wait_for_other_streams() const {
  for (std::size_t i = 0; i < sides_.size(); ++i) {
    if (mfy_tensor* const tensor = sides_[i].array.tensor) check(mfy_buffer_wait(buffer_of(tensor), i < sources_));
  }
}

void Sides::recover_from(const Failure& failure) {
  const std::array after_the_checks{MFY_ERROR_DRIVER, MFY_ERROR_OUT_OF_MEMORY, MFY_ERROR_OVER_BUDGET};
  if (std::ranges::count(after_the_checks, failure.status) != 0) note_writes();
  raise_error(failure);
  nb::python_error error;
  context_.attr("recover")(queue_, error.value());
  throw error;
}

void Sides::finish() {
  if (in_package_) in_package_.attr("write_back")();
  note_writes();
}

void Sides::note_writes() {
  if (in_package_) in_package_.attr("note_writes")();
  if (written_torch_tensors_ != 0) {
    const nb::object written = nb::steal(PyTuple_New(written_torch_tensors_));
    if (!written) throw nb::python_error();
    for (const Side& side : sides_) {
      if (side.written_torch_tensor_)
        PyTuple_SetItem(written.ptr(), --written_torch_tensors_, side.written_torch_tensor_.inc_ref().ptr());
    }
    bump_versions_(written);
  }
  for (const Side& side : sides_) {
    if (side.origin_) side.origin_.attr("_note_write")();
  }
}

}  // namespace binding
