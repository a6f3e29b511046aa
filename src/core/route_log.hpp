// MEMFERRY_LOG: each route decision on standard error, and at exit a summary that points at what cost time.
#pragma once

#include "core/operation.hpp"

namespace mfy {

class Stream;

/// `level` is the variable's value.
void start_log(std::string_view level);
bool is_logging() noexcept;

void log_transfer(Stream& stream, const Operation& operation, const Transfer& moved, Size nanoseconds);
void log_fallback(Size bytes, std::string_view why);
void log_summary();

}  // namespace mfy
