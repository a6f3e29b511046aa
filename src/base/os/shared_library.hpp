// A driver's library, opened at run time.
#pragma once

#include <dlfcn.h>

#include <string>

namespace mfy {

/// Never closed: drivers leave threads and exit handlers behind.
class SharedLibrary {
 public:
  explicit SharedLibrary(const char* file) : handle_(dlopen(file, RTLD_NOW | RTLD_LOCAL)) {
    if (const char* error = handle_ ? nullptr : dlerror()) error_ = error;
  }

  explicit operator bool() const { return handle_ != nullptr; }
  /// The dynamic linker's words on why it did not open.
  const std::string& error() const { return error_; }

  /// The file that was opened.
  std::string path() const;

  /// Returns whether the symbol exists.
  template <class Function>
  bool find(const char* name, Function& function) const {
    function = reinterpret_cast<Function>(dlsym(handle_, name));
    return function != nullptr;
  }

 private:
  void* handle_;
  std::string error_;
};

/// The path of a library in this process whose file name starts with `prefix`, or nothing.
std::string loaded_library(std::string_view prefix);

}  // namespace mfy
