// A value of a file's metadata, with its type.
#pragma once

#include <memferry/c/tensor_file.h>

#include <memferry/dtype.hpp>
#include <memferry/error.hpp>
#include <memory>
#include <span>

namespace memferry {

/// Text, a number, an array of numbers, or a list of texts or of arrays. To ask for what it is not throws
/// `invalid_argument`.
class MetadataValue {
 public:
  enum class Kind : std::int32_t {
    text = MFY_VALUE_TEXT,
    number = MFY_VALUE_NUMBER,
    numbers = MFY_VALUE_NUMBERS,
    list = MFY_VALUE_LIST,
  };

  /// `file` keeps what the value points to.
  MetadataValue(const mfy_value& value, std::shared_ptr<const void> file) : value_(value), file_(std::move(file)) {}

  Kind kind() const { return static_cast<Kind>(value_.kind); }
  /// Of its numbers.
  DType dtype() const { return {value_.dtype.code, value_.dtype.bits, value_.dtype.lanes}; }
  /// Of an array or a list.
  std::size_t size() const { return value_.count; }

  std::string_view text() const { return {data<char>(kind() == Kind::text, "text"), size()}; }
  /// Its one number or all of them, of their very type.
  template <class T>
  std::span<const T> numbers() const {
    const bool has_them = (kind() == Kind::number || kind() == Kind::numbers) && dtype() == dtype_of<T>;
    return {data<T>(has_them, "numbers of that type"), size()};
  }
  /// Its one number, of whatever type, converted as by static_cast.
  template <class T>
  T number() const {
    return converted<T, std::uint8_t, std::int8_t, std::uint16_t, std::int16_t, std::uint32_t, std::int32_t,
                     std::uint64_t, std::int64_t, float, double, bool>();
  }
  /// An item of a list.
  MetadataValue operator[](std::size_t index) const {
    const auto* const items = data<mfy_value>(kind() == Kind::list, "a list");
    if (index >= size()) throw Error(ErrorCode::out_of_range, "the list has no item " + std::to_string(index));
    return {items[index], file_};
  }

 private:
  template <class T>
  const T* data(bool is_that, const char* what) const {
    if (!is_that) throw Error(ErrorCode::invalid_argument, std::string("the metadata value is not ") + what);
    return static_cast<const T*>(value_.data);
  }

  template <class T, class Stored, class... Others>
  T converted() const {
    if constexpr (sizeof...(Others) != 0) {
      if (dtype() != dtype_of<Stored>) return converted<T, Others...>();
    }
    return static_cast<T>(*data<Stored>(kind() == Kind::number, "a number"));
  }

  mfy_value value_;
  std::shared_ptr<const void> file_;
};

}  // namespace memferry
