// The ceiling in `memferry bench`: a threaded copy with no checks, no ordering and threads that never sleep.
// It shares no code with the library, so that a slow loop there cannot lower its own bar.
#pragma once

#include <atomic>
#include <functional>
#include <string>
#include <thread>
#include <vector>

#include "bytes.hpp"

namespace cli {

struct BareMethod {
  std::size_t threads = 1;
  bool non_temporal = false;
  /// Threads take pieces as they come free, which suits unequal cores. Otherwise each has one part, which stays in its
  /// cache and is large enough for memcpy's own tricks.
  bool balanced = false;

  /// "memcpy on 2 threads"
  std::string description() const;
};

/// Its threads spin for as long as it lives, so keep it only for one sample.
class BareCopier {
 public:
  explicit BareCopier(BareMethod method);
  BareCopier(const BareCopier&) = delete;
  BareCopier& operator=(const BareCopier&) = delete;
  ~BareCopier() { stop(); }

  void copy(Bytes to, ConstBytes from);

 private:
  void serve(std::size_t thread);
  void take_pieces(std::size_t thread);
  void stop();

  BareMethod method_;
  Bytes to_;  // these two are published by copies_
  ConstBytes from_;
  std::atomic<std::size_t> copies_{0};
  std::atomic<std::size_t> next_piece_{0};
  std::atomic<std::size_t> busy_{0};  // helpers that are starting, or have not finished the current copy
  std::atomic<bool> stopping_{false};
  std::vector<std::thread> helpers_;
};

/// Tries memcpy and non-temporal stores on 1, 2, 4 and so on up to all of the process's CPUs.
BareMethod fastest_bare_method(const std::function<double(BareMethod)>& seconds_with);

}  // namespace cli
