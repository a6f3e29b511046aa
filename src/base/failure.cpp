#include "base/failure.hpp"

#include <array>
#include <cstdio>
#include <new>

namespace mfy {

Failure current_failure() noexcept try {
  try {
    throw;
  } catch (const Failure& failure) {
    return failure;
  } catch (const std::bad_alloc&) {
    return Failure::out_of_host_memory();
  } catch (const std::exception& error) {
    return {Code::driver, error.what()};
  } catch (...) {
    return {Code::driver, "an exception of unknown type was thrown"};
  }
} catch (...) {
  return Failure::out_of_host_memory();
}

void append(std::string& out, std::string_view part) { out += part; }

void append(std::string& out, const char* part) { out += part; }

void append(std::string& out, const void* address) {
  std::array<char, 24> digits{};
  std::snprintf(digits.data(), digits.size(), "0x%zx", reinterpret_cast<std::size_t>(address));
  out += digits.data();
}

void append(std::string& out, Bytes bytes) {
  out += std::to_string(bytes.count);
  out += bytes.count == 1 ? " byte" : " bytes";
  if (bytes.count < (1U << 20)) return;
  constexpr std::array units{"MiB", "GiB", "TiB", "PiB", "EiB"};
  double scaled = static_cast<double>(bytes.count) / (1U << 20);
  std::size_t unit = 0;
  for (; scaled >= 1024; ++unit) scaled /= 1024;
  std::array<char, 32> digits{};
  std::snprintf(digits.data(), digits.size(), " (%.4g %s)", scaled, units.at(unit));
  out += digits.data();
}

}  // namespace mfy
