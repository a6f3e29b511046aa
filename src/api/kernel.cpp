// The entry points of memferry/c/kernel.h.
#include "kernel/kernel.hpp"

#include <memory_resource>

#include "api/boundary.hpp"
#include "api/host_status.hpp"
#include "base/escape.hpp"
#include "cluster/symmetric_launch.hpp"

using namespace mfy;

namespace {

static_assert(static_cast<int>(ArgumentKind::const_buffer) == MFY_ARGUMENT_CONST_BUFFER &&
              static_cast<int>(ArgumentKind::local) == MFY_ARGUMENT_LOCAL);

// More than any driver takes.
constexpr Size most_arguments = 4096;

Kernel& kernel_of(mfy_kernel* kernel) { return required(reinterpret_cast<Kernel*>(kernel), "the kernel"); }

ArgumentKind kind_from_c(mfy_argument_kind kind) {
  return enum_from_c(kind >> 24 == 0 ? kind & 0xFF : kind, ArgumentKind::buffer, ArgumentKind::local,
                     "mfy_argument_kind");
}

/// Undoes MFY_ARGUMENT_OF.
NumberType type_from_c(mfy_argument_kind kind) {
  return {static_cast<std::uint8_t>(kind >> 8), static_cast<std::uint8_t>(kind >> 16)};
}

template <class T>
std::span<const T> one_for_each_parameter(const T* first, Size count, const char* what) {
  if (count > most_arguments)
    fail(Code::invalid_argument, what, " has ", count, " entries; the limit is ", most_arguments);
  return list_of(first, count, what);
}

Grid grid_from_c(const mfy_grid& given) {
  if (given.rank < 1 || given.rank > 3) fail(Code::invalid_argument, "a grid has 1 to 3 axes, not ", given.rank);
  Grid grid{given.rank};
  for (unsigned axis = 0; axis < 3; ++axis) {
    grid.size[axis] = axis < given.rank ? given.size[axis] : 1;
    grid.group[axis] = axis < given.rank ? given.group[axis] : given.group[0] == 0 ? 0 : 1;
  }
  return grid;
}

void set_host_form(Kernel& kernel, const mfy_kernel_source& source) {
  kernel.host = [what = text("kernel ", in_quotes(kernel.name)), function = source.host, data = source.host_owner.data](
                    const Grid& grid, std::span<const HostArgument> arguments) {
    const mfy_grid c{
        grid.rank, {grid.size[0], grid.size[1], grid.size[2]}, {grid.group[0], grid.group[1], grid.group[2]}};
    std::vector<mfy_host_argument> given;
    given.reserve(arguments.size());
    for (const HostArgument& argument : arguments) given.push_back({argument.data, argument.bytes});
    call_users_code(what, function, &c, given.data(), data);
  };
  auto& parameters = kernel.host_program.parameters.emplace();
  for (const mfy_parameter& parameter :
       one_for_each_parameter(source.host_parameters, source.host_parameter_count, "host_parameters")) {
    const ArgumentKind kind = kind_from_c(parameter.kind);
    parameters.push_back({kind, parameter.size, type_from_c(parameter.kind), kind == ArgumentKind::const_buffer});
  }
}

}  // namespace

mfy_status mfy_kernel_create(const mfy_kernel_source* source, mfy_kernel** kernel) {
  return api_query([&] {
    mfy_kernel*& result = required(kernel, "the kernel to fill in");
    const mfy_kernel_source given = read_struct(&required(source, "the kernel's source"));
    auto made = Ref<Kernel>::adopt(new Kernel);
    made->name = given.name ? given.name : "";
    const bool is_compiled = given.opencl || given.cuda || given.hip;
    if (!is_compiled && !given.host) {
      fail(Code::invalid_argument, "kernel ", in_quotes(made->name),
           " has no form: give OpenCL C source, PTX, HIP source or a host function");
    }
    if (made->name.empty() && is_compiled) {
      fail(Code::invalid_argument, "the kernel has no name, which is needed to find it in its source");
    }
    const auto set_form = [&](KernelForm form, const void* bytes, Size size, const char* options) {
      const auto* code = static_cast<const char*>(bytes);
      if (!code) return;
      made->source_in(form) = {made->name, size == 0 ? std::string(code) : std::string(code, size),
                               options ? options : ""};
    };
    set_form(KernelForm::opencl, given.opencl, 0, given.opencl_options);
    set_form(KernelForm::cuda, given.cuda, given.cuda_size, nullptr);
    set_form(KernelForm::hip, given.hip, given.hip_size, given.hip_options);
    if (given.host) set_host_form(*made, given);
    made->owner = Owner::from(from_c(given.host_owner));
    Owner::commit(made->owner);
    result = reinterpret_cast<mfy_kernel*>(made.leak());
  });
}

void mfy_kernel_retain(mfy_kernel* kernel) {
  if (kernel) reinterpret_cast<Kernel*>(kernel)->retain();
}

void mfy_kernel_release(mfy_kernel* kernel) {
  if (kernel) end_when_safe([](void* given) { static_cast<Kernel*>(given)->release(); }, kernel);
}

mfy_status mfy_kernel_build(mfy_kernel* kernel, mfy_device* device) {
  return api_call([&] { prepare(kernel_of(kernel), from_c(device)); });
}

mfy_status mfy_launch(mfy_stream* stream, mfy_kernel* kernel, const mfy_grid* grid, const mfy_argument* arguments,
                      uint64_t argument_count) {
  return api_call([&] {
    const auto list = one_for_each_parameter(arguments, argument_count, "the list of arguments");
    std::array<std::byte, kib> room;  // NOLINT(*-member-init): keeps a launch off the heap
    std::pmr::monotonic_buffer_resource local(room.data(), room.size());
    std::pmr::vector<Argument> given(&local);
    given.reserve(list.size());
    for (const mfy_argument& argument : list) {
      const ArgumentKind kind = kind_from_c(argument.kind);
      given.push_back(is_buffer(kind)
                          ? Argument{kind, from_c(argument.buffer)}
                          : Argument{kind, {}, kind == ArgumentKind::value ? argument.value : nullptr, argument.size});
      given.back().type = type_from_c(argument.kind);
    }
    launch_with_symmetric(from_c(stream), kernel_of(kernel), grid_from_c(required(grid, "the grid")), given);
  });
}
