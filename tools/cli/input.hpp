// Where `memferry load` gets its bytes.
#pragma once

#include <memory>
#include <string>

#include "bytes.hpp"

namespace cli {

class Input {
 public:
  virtual ~Input() = default;

  /// For messages.
  virtual std::string name() const = 0;
  /// None for a pipe and the like, which can be read only once. A file may still turn out shorter or longer.
  virtual std::optional<std::size_t> expected_size() const = 0;
  /// Where the library can read the same bytes by position, if it can.
  virtual std::optional<std::string> path() const { return std::nullopt; }
  /// The first `count` bytes, or all if there are fewer. Call it once, before `read`, which still starts with them.
  virtual ConstBytes peek(std::size_t /*count*/) { return {}; }
  /// Fills `room` unless the input ends first, and returns the part that it filled.
  virtual Bytes read(Bytes room) = 0;
  /// Only for an input with an expected size.
  virtual void rewind() = 0;
};

/// Escaped and in single quotes, for a message.
std::string quoted_name(const std::string& name);

/// "-" is standard input. Throws if the file cannot be read.
std::unique_ptr<Input> open_file(const std::string& path);
std::unique_ptr<Input> generate_sample(std::size_t size);

}  // namespace cli
