// A "compiler" that reads the signatures of kernels, and writes a code object that has only their metadata.
#include <elf.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <new>
#include <string>
#include <vector>

#include "../../src/transfer/rearrange.h"

namespace {

constexpr int out_of_memory = 1;
constexpr int compilation_failed = 6;

struct Program {
  std::string source, log, code;
};

std::string packed(const std::string& text) { return static_cast<char>(0xA0 + text.size()) + text; }

std::string packed_list(const std::vector<std::string>& items) {
  std::string list(1, static_cast<char>(0x90 + items.size()));
  for (const std::string& item : items) list += item;
  return list;
}

std::string packed_argument(std::size_t size, const char* kind) {
  return "\x82" + packed(".size") + "\xCC" + static_cast<char>(size) + packed(".value_kind") + packed(kind);
}

/// Zero for a type that is not known. A struct is taken to have one declaration, of plain numbers.
std::size_t size_of(const std::string& declaration, const std::string& source) {
  if (declaration.find('*') != std::string::npos) return sizeof(void*);
  const std::size_t end = declaration.rfind(' ');
  const std::size_t start = declaration.find_last_of(" \n", end - 1) + 1;
  const std::string type = declaration.substr(start, end - start);
  if (const std::size_t found = source.find("struct " + type + " { "); found != std::string::npos) {
    const std::size_t first = source.find("{ ", found) + 2;
    const std::string members = source.substr(first, source.find(';', first) - first);
    return size_of(members.substr(0, members.find(',')), source) *
           static_cast<std::size_t>(1 + std::ranges::count(members, ','));
  }
  const std::map<std::string, std::size_t> sizes{{"int", 4},
                                                 {"unsigned", 4},
                                                 {"float", 4},
                                                 {"double", 8},
                                                 {"mfy_strided_job", sizeof(mfy_strided_job)},
                                                 {"mfy_pieces_job", sizeof(mfy_pieces_job)}};
  return sizes.contains(type) ? sizes.at(type) : 0;
}

bool add_kernel(Program& program, std::size_t at, std::vector<std::string>& kernels) {
  const std::string& source = program.source;
  const std::string name = source.substr(at, source.find('(', at) - at);
  std::vector<std::string> arguments;
  for (at += name.size(); source[at] != ')' && source[at + 1] != ')';) {
    const std::string declaration = source.substr(at + 1, source.find_first_of(",)", at + 1) - at - 1);
    const std::size_t size = size_of(declaration, source);
    if (size == 0) program.log = "error: unknown type name in '" + declaration + "'";
    arguments.push_back(packed_argument(size, "by_value"));
    at += declaration.size() + 1;
  }
  arguments.push_back(packed_argument(4, "hidden_block_count_x"));
  kernels.push_back("\x83" + packed(".args") + packed_list(arguments) + packed(".name") + packed(name) +
                    packed(".symbol") + packed(name + ".kd"));
  return program.log.empty();
}

template <class T>
std::string bytes_of(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

int compile(Program& program) {
  std::vector<std::string> kernels;
  for (const std::string opener : {"extern \"C\" __global__ void ", "MFY_KERNEL void "}) {
    for (std::size_t at = 0; (at = program.source.find(opener, at)) != std::string::npos;) {
      at += opener.size();
      if (!add_kernel(program, at, kernels)) return compilation_failed;
    }
  }
  const std::string metadata = "\x81" + packed("amdhsa.kernels") + packed_list(kernels);
  const std::string note =
      bytes_of(Elf64_Nhdr{7, static_cast<Elf64_Word>(metadata.size()), 32}) + std::string("AMDGPU\0\0", 8) + metadata;
  Elf64_Ehdr header{};
  std::memcpy(header.e_ident, ELFMAG, SELFMAG);
  header.e_shoff = sizeof header + note.size();
  program.code = bytes_of(header) + note;
  return 0;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): hiprtc's names
extern "C" {

int hiprtcCreateProgram(Program** program, const char* source, const char*, int, const char**, const char**) try {
  *program = new Program{source, {}, {}};
  return 0;
} catch (const std::bad_alloc&) {
  return out_of_memory;
}

int hiprtcDestroyProgram(Program** program) {
  delete *program;
  return 0;
}

int hiprtcCompileProgram(Program* program, int count, const char** options) {
  const auto names_target = [](std::string_view option) { return option.starts_with("--offload-arch=gfx"); };
  if (std::any_of(options, options + count, names_target)) return compile(*program);
  program->log = "error: no architecture";
  return compilation_failed;
}

int hiprtcGetProgramLogSize(Program* program, std::size_t* size) {
  *size = program->log.size();
  return 0;
}

int hiprtcGetProgramLog(Program* program, char* log) {
  std::ranges::copy(program->log, log);
  return 0;
}

int hiprtcGetCodeSize(Program* program, std::size_t* size) {
  *size = program->code.size();
  return 0;
}

int hiprtcGetCode(Program* program, char* code) {
  std::ranges::copy(program->code, code);
  return 0;
}
}
// NOLINTEND(readability-identifier-naming)
