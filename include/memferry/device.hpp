// An open device, and the ways to get Buffers on it.
#pragma once

#include <memferry/c/scratch.h>

#include <memferry/import.hpp>
#include <memferry/limits.hpp>
#include <memferry/pin.hpp>
#include <memferry/stream.hpp>

namespace memferry {

/// Streams, Events and Buffers keep their device open. Closing it waits for the work of its streams.
class Device : public detail::Handle<Device, mfy_device, mfy_device_retain, mfy_device_release> {
 public:
  Device() {}  // NOLINT(modernize-use-equals-default): not an aggregate, so that Device{} works

  /// Opens "host", "sim", "sim:1", "opencl:1", "cuda:0", "hip" and so on; the same device each time. No name takes
  /// MEMFERRY_DEVICE, else the first of CUDA, an OpenCL GPU, another OpenCL device and the host. Throws not_found.
  [[nodiscard]] static Device open(std::string_view name = {}) {
    mfy_device* device = nullptr;
    detail::check(mfy_device_open(std::string(name).c_str(), &device));
    return from_c(device);
  }

  DeviceInfo info() const {
    auto info = detail::sized<mfy_device_info>();
    detail::check(mfy_device_get_info(c_handle(), &info));
    return detail::from_c(info);
  }

  /// A new in-order stream.
  [[nodiscard]] Stream stream() const {
    mfy_stream* stream = nullptr;
    detail::check(mfy_stream_create(c_handle(), &stream));
    return Stream::from_c(stream);
  }

  /// Not cleared. Waits only when memory is short and dropped Buffers are still in use. Throws over_budget or
  /// out_of_memory.
  template <Element T>
  [[nodiscard]] Buffer<T> allocate(std::size_t count, Memory memory) const {
    return allocate<T>(count, {.memory = memory});
  }
  template <Element T>
  [[nodiscard]] Buffer<T> allocate(std::size_t count, const AllocateOptions& options = {}) const {
    return detail::allocate<T>(mfy_allocate, c_handle(), count, options);
  }

  /// A Tensor over a new Buffer.
  [[nodiscard]] Tensor allocate(const Layout& layout, Memory memory = Memory::device) const {
    return {allocate<std::byte>(layout.storage_bytes(), memory), layout};
  }

  /// Page-locks `range` while a handle lives, so that copies on it are fast and asynchronous. Pins may nest and
  /// overlap. A registration stays whole until the last pin that touches it is gone, and the memory under it must stay
  /// mapped that long. Where the system will not lock, the Buffer works as a borrowed one and find_pinned says why.
  template <LastingHostRange R>
  [[nodiscard]] Buffer<ElementOf<R>> pin(R&& range, PinOptions options = {}) const {
    auto c = detail::sized<mfy_pin_options>();
    c.require_locked = options.require_locked;
    c.foreign = options.foreign;
    return attach(mfy_pin, range, c, std::move(options.owner));
  }
  template <LastingHostRange R, class Owner>
  [[nodiscard]] Buffer<ElementOf<R>> pin(R&& range, std::shared_ptr<Owner> owner) const {
    return pin(range, {.owner = std::move(owner)});
  }

  /// Looks up any address among all that is pinned for this device's driver.
  std::optional<PinInfo> find_pinned(const void* address) const {
    mfy_pin_info c;
    c.struct_size = sizeof c;
    bool found = false;
    detail::check(mfy_find_pinned(c_handle(), address, &found, &c));
    if (!found) return std::nullopt;
    // Field by field, as it was written: a wider load would stall for longer than the lookup takes.
    const volatile mfy_pin_info& pin = c;
    const char* const why = pin.why_unlocked;
    return PinInfo{pin.base,    pin.size,   pin.device_address, pin.users,
                   pin.foreign, pin.locked, pin.read_only,      why ? why : std::string_view()};
  }

  /// `range` as a Buffer, unpinned. Its last drop waits for its queued work, unless it has an owner as in PinOptions.
  template <LastingHostRange R>
  [[nodiscard]] Buffer<ElementOf<R>> borrow(R&& range, std::shared_ptr<const void> owner = {}) const {
    return attach(mfy_borrow, range, detail::sized<mfy_borrow_options>(), std::move(owner));
  }

  /// Why import_host could not share `range`, or nothing. Does not touch the device.
  template <HostRange R>
  std::optional<Refusal> check_import(R&& range) const {
    mfy_refusal refusal;
    detail::check(mfy_check_import(c_handle(), std::ranges::data(range), detail::bytes_in(range), &refusal));
    return detail::from_c(refusal);
  }

  /// A device Buffer that is bound to `home`, and starts with its contents. Inside a live import it is a slice of that,
  /// and moves nothing. After one side writes, the other's bytes are unspecified until Stream::publish or fetch. Leave
  /// the home alone while queued work uses the import. Dropping does not fetch.
  template <LastingHostRange R>
  [[nodiscard]] Buffer<ElementOf<R>> import_host(R&& home, ImportOptions options = {}) const {
    return attach(mfy_import_host, home, detail::to_c(options), std::move(options.owner));
  }
  template <LastingHostRange R, class Owner>
  [[nodiscard]] Buffer<ElementOf<R>> import_host(R&& home, std::shared_ptr<Owner> owner) const {
    return import_host(home, {.owner = std::move(owner)});
  }

  /// The slice of a live import that is bound to `range`.
  template <HostRange R>
  std::optional<Buffer<ElementOf<R>>> find_import(R&& range) const {
    return find<ElementOf<R>>(mfy_find_import, std::ranges::data(range), detail::bytes_in(range));
  }

  /// The whole live allocation around a device address, or around a host address in a pinned allocation. OpenCL's
  /// device memory has no addresses.
  std::optional<Buffer<std::byte>> find_buffer(const void* address) const {
    return find<std::byte>(mfy_find_buffer, address);
  }

  /// Builds a kernel now instead of at its first launch. A failure carries the compiler's log.
  void build(const Kernel& kernel) const { detail::check(mfy_kernel_build(kernel.c_handle(), c_handle())); }

  /// Throws over_budget if a cap is below what is live.
  void set_limits(const Limits& limits) const {
    using detail::swap_zero_and_unchanged;
    const mfy_limits c{sizeof c, swap_zero_and_unchanged(limits.device_bytes),
                       swap_zero_and_unchanged(limits.pinned_bytes), swap_zero_and_unchanged(limits.staging_bytes),
                       swap_zero_and_unchanged(limits.cached_bytes)};
    detail::check(mfy_device_set_limits(c_handle(), &c));
  }

  Limits limits() const {
    using detail::swap_zero_and_unchanged;
    auto c = detail::sized<mfy_limits>();
    detail::check(mfy_device_get_limits(c_handle(), &c));
    return {swap_zero_and_unchanged(c.device_bytes), swap_zero_and_unchanged(c.pinned_bytes),
            swap_zero_and_unchanged(c.staging_bytes), swap_zero_and_unchanged(c.cached_bytes)};
  }

  /// Does not wait.
  Stats stats() const {
    auto c = detail::sized<mfy_stats>();
    detail::check(mfy_device_get_stats(c_handle(), &c));
    Stats stats{detail::from_c(c.device), detail::from_c(c.pinned), c.staging_bytes};
    for (std::size_t i = 0; i < stats.routes.size(); ++i) stats.routes[i] = {c.routes[i].copies, c.routes[i].bytes};
    return stats;
  }

  /// Gives the driver back all cached memory, except for free parts of slabs that are still in use. Does not wait for
  /// queued work, though a driver may when it frees memory.
  void trim() const { detail::check(mfy_device_trim(c_handle())); }

  /// Frees every Scratch of this device but the symmetric ones. Each is left ready to grow again.
  void release_scratch() const {
    static_cast<void>(limits());  // an empty handle must throw here: in C, no device means all
    detail::check(mfy_device_release_scratch(c_handle()));
  }

 private:
  template <class Function, class R, class Options>
  Buffer<ElementOf<R&>> attach(Function function, R& range, Options options, std::shared_ptr<const void> owner) const {
    options.read_only = std::is_const_v<ElementOf<R&>>;
    mfy_buffer made;
    detail::with_owner(std::move(owner), [&](mfy_owner c) {
      options.owner = c;
      return function(c_handle(), std::ranges::data(range), detail::bytes_in(range), &options, &made);
    });
    return Buffer<ElementOf<R&>>::from_c(made);
  }

  template <class T, class Function, class... Arguments>
  std::optional<Buffer<T>> find(Function function, Arguments... arguments) const {
    mfy_buffer found;
    detail::check(function(c_handle(), arguments..., &found));
    if (!found.allocation) return std::nullopt;
    return Buffer<T>::from_c(found);
  }
};

}  // namespace memferry
