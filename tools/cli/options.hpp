// What the user asked for on the command line.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "bench_work.hpp"
#include "units.hpp"

namespace cli {

enum class ExitStatus { success = 0, failure = 1, wrong_usage = 2 };

struct InfoOptions {};

struct ListOptions {
  std::string path;
  std::string variant;
};

struct LoadOptions {
  std::string device;
  std::string variant;
  std::optional<std::string> file;  ///< None asks for the generated sample.
  bool verify = false;
  bool list = false;
  bool raw = false;
  bool direct_io = false;
};

struct BenchOptions {
  std::string device;
  /// Ascending, and never empty.
  std::vector<std::size_t> sizes{8, 256, 4 * kib, 64 * kib, 256 * kib, mib, 4 * mib, 16 * mib, 64 * mib, 512 * mib};
  std::size_t samples = 9;
  std::vector<Work> works{all_works.begin(), all_works.end()};
  bool tune = false;
  std::optional<std::string> plot;
};

struct CheckOptions {
  std::string device;
  std::optional<std::uint32_t> seed;
};

struct Request {
  std::variant<InfoOptions, ListOptions, LoadOptions, BenchOptions, CheckOptions> command;
  bool json = false;
};

/// Gives a status instead if nothing is left to do: help, the version or a complaint has been printed.
std::variant<Request, ExitStatus> parse_arguments(int count, const char* const* arguments);

}  // namespace cli
