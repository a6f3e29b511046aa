// Modules and their functions.
#pragma once

#include "ptx.hpp"
#include "state.hpp"

namespace cuda_double {

struct Module {
  std::shared_ptr<Context> context;
  std::map<std::string, CUfunction> functions;
  int target = 0;
  bool loaded = true;
};

struct Function {
  std::shared_ptr<Module> module;
  PtxEntry entry;
  int max_dynamic_shared = 0;
  int shared_carveout = -1;
};

std::shared_ptr<Function> function_at(CUfunction handle);
/// An attribute of the device that the function was loaded for.
int limit(const Function& function, CUdevice_attribute attribute);

/// Returns how many modules the context had.
std::size_t remove_modules_of(const Context& context);

}  // namespace cuda_double
