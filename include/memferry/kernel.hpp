// Your kernel, in the form of each device that is to run it.
#pragma once

#include <memferry/c/kernel.h>

#include <memferry/buffer.hpp>

#include <array>
#include <cstring>
#include <functional>
#include <memferry/dtype.hpp>
#include <vector>

namespace memferry {

/// The work items of a launch. On CUDA and HIP, a group size that memferry chooses may add more, so test the index
/// there.
struct Grid {
  Grid(std::size_t x) : rank(1), size{x, 1, 1} {}
  Grid(std::size_t x, std::size_t y) : rank(2), size{x, y, 1} {}
  Grid(std::size_t x, std::size_t y, std::size_t z) : rank(3), size{x, y, z} {}

  /// The same grid in groups of this size, which must divide it.
  [[nodiscard]] Grid in_groups_of(std::size_t x, std::size_t y = 1, std::size_t z = 1) const {
    Grid grouped = *this;
    grouped.group = {x, y, z};
    return grouped;
  }

  unsigned rank;
  std::array<std::size_t, 3> size;
  std::array<std::size_t, 3> group{};  ///< All zero lets memferry or the driver choose.
};

/// A launch argument: a __local pointer on OpenCL. On CUDA and HIP it is dynamic shared memory, and takes no parameter.
struct LocalMemory {
  std::size_t bytes = 0;
  void* data = nullptr;  ///< Set for a host function.
};

namespace detail {

/// Bytes, characters and structs pass for any type.
template <class T>
constexpr mfy_argument_kind typed(mfy_argument_kind kind) {
  using Plain = std::remove_const_t<T>;
  if constexpr (sizeof(T) > 16 || std::is_same_v<Plain, char> || (sizeof(T) == 1 && !std::is_integral_v<Plain>)) {
    return kind;
  } else {
    return dtype_of<Plain>.lanes == 1 ? kind | MFY_ARGUMENT_OF(dtype_of<Plain>.code, dtype_of<Plain>.bits) : kind;
  }
}

template <class Value>
struct HostParameter {
  static_assert(Element<Value> && !std::is_pointer_v<Value>, "take a std::span for a Buffer, else a plain value");
  static constexpr mfy_parameter described{typed<Value>(MFY_ARGUMENT_VALUE), sizeof(Value)};
  static const Value& from(mfy_host_argument given) { return *static_cast<const Value*>(given.data); }
};

template <class T>
struct HostParameter<std::span<T>> {
  static constexpr mfy_parameter described{
      typed<T>(std::is_const_v<T> ? MFY_ARGUMENT_CONST_BUFFER : MFY_ARGUMENT_BUFFER), sizeof(T)};
  static std::span<T> from(mfy_host_argument given) { return {static_cast<T*>(given.data), given.size / sizeof(T)}; }
};

template <>
struct HostParameter<LocalMemory> {
  static constexpr mfy_parameter described{MFY_ARGUMENT_LOCAL, 0};
  static LocalMemory from(mfy_host_argument given) { return {given.size, given.data}; }
};

template <class T>
mfy_argument argument_of(const Buffer<T>& buffer) {
  return {typed<T>(std::is_const_v<T> ? MFY_ARGUMENT_CONST_BUFFER : MFY_ARGUMENT_BUFFER), buffer.c_handle(), nullptr,
          0};
}

inline mfy_argument argument_of(const LocalMemory& local) { return {MFY_ARGUMENT_LOCAL, {}, nullptr, local.bytes}; }

template <class Value>
mfy_argument argument_of(const Value& value) {
  static_assert(Element<Value> && !std::is_pointer_v<Value> && !std::ranges::borrowed_range<Value>,
                "a kernel takes Buffers, LocalMemory and plain values; import or copy host memory first");
  return {typed<Value>(MFY_ARGUMENT_VALUE), {}, &value, sizeof value};
}

}  // namespace detail

/// A kernel's form for `host` and `sim`: a function that takes the Grid, then a std::span for each Buffer, a
/// LocalMemory for each of those, and each value. It is called once a launch, under the rules of Stream::call.
class HostKernel {
 public:
  HostKernel() = default;
  template <class Function>
    requires(!std::is_same_v<Function, HostKernel>)
  HostKernel(Function function) {
    wrap(std::function{std::move(function)});
  }

 private:
  friend class Kernel;
  using Body = std::function<void(const Grid&, const mfy_host_argument*)>;

  template <class GridParameter, class... Parameters>
  void wrap(std::function<void(GridParameter, Parameters...)> typed) {
    parameters_ = {detail::HostParameter<std::remove_cvref_t<Parameters>>::described...};
    body_ = [function = std::move(typed)](const Grid& grid, const mfy_host_argument* given) {
      call(function, grid, given, std::index_sequence_for<Parameters...>{});
    };
  }

  template <class GridParameter, class... Parameters, std::size_t... index>
  static void call(const std::function<void(GridParameter, Parameters...)>& function, const Grid& grid,
                   [[maybe_unused]] const mfy_host_argument* given, std::index_sequence<index...>) {
    function(grid, detail::HostParameter<std::remove_cvref_t<Parameters>>::from(given[index])...);
  }

  std::vector<mfy_parameter> parameters_;
  Body body_;
};

/// Give the forms of the devices that you use. All is copied.
struct KernelSource {
  std::string name{};            ///< Of the __kernel, or of the extern "C" __global__ function.
  std::string opencl{};          ///< OpenCL C source.
  std::string opencl_options{};  ///< For its compiler.
  std::string cuda{};            ///< PTX, or the bytes of a cubin or fatbin.
  std::string hip{};             ///< HIP source, or the bytes of a code object.
  std::string hip_options{};     ///< For hiprtc, with spaces between them.
  HostKernel host{};
};

/// Belongs to no device. It is built for each at its first launch there, or by Device::build.
class Kernel : public detail::Handle<Kernel, mfy_kernel, mfy_kernel_retain, mfy_kernel_release> {
 public:
  Kernel() = default;
  explicit Kernel(const KernelSource& source) {
    auto c = detail::sized<mfy_kernel_source>();
    c.name = source.name.c_str();
    c.opencl = source.opencl.empty() ? nullptr : source.opencl.c_str();
    c.opencl_options = source.opencl_options.c_str();
    c.cuda = source.cuda.empty() ? nullptr : source.cuda.data();
    c.cuda_size = source.cuda.size();
    c.hip = source.hip.empty() ? nullptr : source.hip.data();
    c.hip_size = source.hip.size();
    c.hip_options = source.hip_options.c_str();
    c.host = source.host.body_ ? run_on_host : nullptr;
    c.host_parameters = source.host.parameters_.data();
    c.host_parameter_count = source.host.parameters_.size();
    detail::hand_over(c.host ? std::make_unique<HostKernel::Body>(source.host.body_) : nullptr, [&](mfy_owner owner) {
      c.host_owner = owner;
      return mfy_kernel_create(&c, &object_);
    });
  }

 private:
  static mfy_status run_on_host(const mfy_grid* c, const mfy_host_argument* arguments, void* body) {
    Grid grid = Grid(c->size[0], c->size[1], c->size[2]).in_groups_of(c->group[0], c->group[1], c->group[2]);
    grid.rank = c->rank;
    return detail::status_of([&] { (*static_cast<const HostKernel::Body*>(body))(grid, arguments); });
  }
};

}  // namespace memferry
