// The commands' results on standard output, for people and for programs.
#pragma once

#include "bench.hpp"
#include "check.hpp"
#include "info.hpp"
#include "load.hpp"
#include "tune.hpp"

namespace cli {

void print_text(const InfoResult& result);
void print_text(const Contents& contents);
void print_text(const LoadResult& result);
void print_text(const BenchResult& result);
void print_text(const TuneResult& result);
/// The heading if there is no case yet, else the last case.
void print_step(const CheckResult& so_far);
/// The totals, which follow the steps.
void print_text(const CheckResult& result);

void print_json(const InfoResult& result);
void print_json(const Contents& contents);
void print_json(const LoadResult& result);
void print_json(const BenchResult& result);
void print_json(const TuneResult& result);
void print_json(const CheckResult& result);

constexpr std::string_view name_of(mf::ImportSupport support) {
  return support == mf::ImportSupport::fast ? "fast" : support == mf::ImportSupport::slow ? "slow" : "none";
}

}  // namespace cli
