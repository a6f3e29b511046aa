// Tests that every rank runs. Each program defines on_ranks for its engine: threads, MPI or OpenSHMEM.
//
// Use EXPECT and never ASSERT in them, as a rank that left early would hang the others.
#pragma once

#include "support/fixtures.hpp"

struct Rank {
  explicit Rank(mf::Team own)
      : team(std::move(own)), device(team.device()), stream(device.stream()), rank(team.rank()), size(team.size()) {}

  /// Around a ring.
  int next() const { return (rank + 1) % size; }
  int previous() const { return (rank + size - 1) % size; }

  /// What rank `sender` sends in a test.
  static Bytes bytes_of(int sender, std::size_t count, int message = 0) {
    return random_bytes(count, 100U * static_cast<unsigned>(message) + static_cast<unsigned>(sender) + 1);
  }

  template <class T>
  mf::Buffer<T> holding(const std::vector<T>& elements, mf::Memory memory = mf::Memory::device) const {
    const mf::Buffer<T> buffer = device.allocate<T>(elements.size(), memory);
    stream.copy(elements, buffer);
    return buffer;
  }

  mf::Team team;
  mf::Device device;
  mf::Stream stream;
  int rank;
  int size;
};

/// Runs `body` on each of at least two ranks of a new team, and closes that.
void on_ranks(const std::function<void(const Rank&)>& body);
