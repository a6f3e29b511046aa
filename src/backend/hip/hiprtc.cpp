#include "backend/hip/hiprtc.hpp"

#include <algorithm>
#include <iterator>
#include <sstream>

#include "backend/hip/hip_abi.hpp"
#include "base/escape.hpp"
#include "base/os/shared_library.hpp"

namespace mfy::hip {
namespace {

CompilerFunctions open_compiler(const std::string& runtime_path, int major) {
  const std::string folder = runtime_path.substr(0, runtime_path.rfind('/') + 1);
  const std::string name = text("libhiprtc.so.", major);
  std::string why;
  for (const std::string& file : {folder + name, folder + "libhiprtc.so", name}) {
    const SharedLibrary library(file.c_str());
    CompilerFunctions found{};
#define MFY_FIND(member) &&library.find("hiprtc" #member, found.member)
    if (library MFY_HIPRTC_FUNCTIONS(MFY_FIND)) return found;
#undef MFY_FIND
    why = library.error();
  }
  fail(Code::not_found, "HIP source needs hiprtc, which did not open (", why, "); install it, or give a code object");
}

}  // namespace

std::string compile(const KernelSource& source, const char* architecture, const std::string& runtime_path, int major) {
  const CompilerFunctions rtc = open_compiler(runtime_path, major);
  CompilerFunctions::Program program = nullptr;
  if (rtc.CreateProgram(&program, source.code.c_str(), "kernel.hip", 0, nullptr, nullptr) != 0) {
    fail(Code::driver, "hiprtcCreateProgram failed for kernel ", in_quotes(source.name));
  }
  const std::unique_ptr<CompilerFunctions::Program, decltype(rtc.DestroyProgram)> destroyer(&program,
                                                                                            rtc.DestroyProgram);
  const auto fetch = [&](auto get_size, auto get) {
    std::size_t size = 0;
    std::string bytes(get_size(program, &size) == 0 ? size : 0, '\0');
    return bytes.empty() || get(program, bytes.data()) == 0 ? bytes : std::string();
  };

  // Left to find the architecture, hiprtc would open a runtime of its own choice.
  std::istringstream line(text("--offload-arch=", architecture, " -O3 ", source.options));
  const std::vector<std::string> words(std::istream_iterator<std::string>(line), {});
  std::vector<const char*> options(words.size());
  std::ranges::transform(words, options.begin(), &std::string::c_str);
  if (rtc.CompileProgram(program, static_cast<int>(options.size()), options.data()) != 0) {
    fail(Code::invalid_argument, "kernel ", in_quotes(source.name), " did not build for ", architecture, ":\n",
         fetch(rtc.GetProgramLogSize, rtc.GetProgramLog).c_str());
  }
  std::string code = fetch(rtc.GetCodeSize, rtc.GetCode);
  if (code.empty()) fail(Code::driver, "hiprtc gave no code for kernel ", in_quotes(source.name));
  return code;
}

}  // namespace mfy::hip
