#include "check_trial.hpp"

#include <algorithm>

namespace cli {

Data Trial::random(std::size_t size) {
  Data data(size);
  randomise(data, seed_++);
  return data;
}

Subject Trial::subject(mf::Memory memory, std::size_t size) {
  if (memory == mf::Memory::shared && !device.info().offers_shared) throw NotOffered("the device has no shared memory");
  Subject made{{}, random(size)};
  if (memory == mf::Memory::borrowed) {
    // With an owner, as a case that fails may leave work queued.
    const auto owner = std::make_shared<Data>(made.expected);
    made.buffer = device.borrow(*owner, owner);
    return made;
  }
  made.buffer = device.allocate<std::byte>(size, memory);
  stream.copy(made.expected, made.buffer);
  stream.sync();
  return made;
}

void Trial::expect(const Subject& subject, const std::string& what) const {
  Data actual(subject.buffer.size());
  stream.copy(subject.buffer, actual);
  expect_same(actual, subject.expected, what);
}

void expect_same(ConstBytes actual, ConstBytes expected, const std::string& what) {
  if (const auto at = first_difference(actual, expected)) {
    throw std::runtime_error(what + ": byte " + std::to_string(*at) + " of " + std::to_string(actual.size()) + " is " +
                             std::to_string(std::to_integer<int>(actual[*at])) + " and should be " +
                             std::to_string(std::to_integer<int>(expected[*at])));
  }
}

void expect_that(bool holds, const std::string& otherwise) {
  if (!holds) throw std::runtime_error(otherwise);
}

void put(ConstBytes from, Bytes to) { std::ranges::copy(from, to.begin()); }

std::string name_of(mf::Memory memory) {
  switch (memory) {
    case mf::Memory::pinned: return "pinned";
    case mf::Memory::shared: return "shared";
    case mf::Memory::borrowed: return "borrowed";
    case mf::Memory::device: break;
  }
  return "device";
}

}  // namespace cli
