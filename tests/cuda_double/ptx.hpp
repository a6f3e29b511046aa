// Reads the outline of PTX text: its header and its entries' signatures. Instructions are not checked.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace cuda_double {

struct PtxParam {
  std::size_t offset = 0;
  std::size_t size = 0;
};

struct PtxEntry {
  std::string name;
  std::vector<PtxParam> params;

  std::size_t param_bytes() const { return params.empty() ? 0 : params.back().offset + params.back().size; }
};

struct PtxOutline {
  int version = 0;  // 87 for ".version 8.7"
  int target = 0;   // 90 for ".target sm_90"
  std::vector<PtxEntry> entries;
};

struct PtxError {
  std::string log;
};

/// Throws PtxError.
PtxOutline parse_ptx(std::string_view text);

}  // namespace cuda_double
