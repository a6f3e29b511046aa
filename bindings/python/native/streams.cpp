// Streams, events, host functions and kernels.
#include <memferry/c/sim.h>

#include <vector>

#include "layouts.hpp"
#include "parts.hpp"

namespace binding {
namespace {

constexpr char event_name[] = "event";
constexpr char kernel_name[] = "kernel";
constexpr char hold_name[] = "hold";

using Event = Handle<mfy_event, mfy_event_release, event_name>;
using Kernel = Handle<mfy_kernel, mfy_kernel_release, kernel_name>;
using Hold = Handle<mfy_sim_hold, mfy_sim_hold_release, hold_name>;

/// `owners` are kept until the stream's work is done.
Stream adopt_stream(const Device& device, mfy_backend backend, std::uintptr_t queue, const nb::tuple& owners) {
  Stream stream;
  auto options = sized<mfy_adopt_options>();
  const auto adopt = [&](mfy_owner owner) {
    options.owner = owner;
    call(mfy_stream_adopt, device.get(), backend, pointer_at(queue), &options, stream.out());
  };
  owners.empty() ? adopt({}) : hand_over(owners, adopt);
  return stream;
}

/// A stream whose work has failed reports that, and is closed all the same. After Ctrl-C it is still open, and so is
/// one with an open mapping, for which nothing was waited.
void detach(Stream& stream) {
  if (stream.is_detached) return;
  try {
    call(mfy_stream_detach, stream.get());
  } catch (const Failure& failure) {
    stream.is_detached = failure.status != MFY_ERROR_BUSY;
    throw;
  }
  stream.is_detached = true;
}

Event record(const Stream& stream, bool timed) {
  auto options = sized<mfy_event_options>();
  options.timed = timed;
  return create<Event>(mfy_stream_record, stream.get(), &options);
}

void call_function(const Stream& stream, nb::handle function) {
  const mfy_host_function run = [](void* given) { return run_host_function(static_cast<PyObject*>(given), nullptr); };
  hand_over(function, [&](mfy_owner owner) { call(mfy_stream_call, stream.get(), run, owner); });
}

/// A form that is empty is absent.
Kernel create_kernel(const nb::bytes& name, const nb::bytes& opencl, const nb::bytes& options, const nb::bytes& cuda,
                     const nb::bytes& hip, const nb::bytes& hip_options) {
  const auto or_null = [](const nb::bytes& form) { return form.size() == 0 ? nullptr : form.c_str(); };
  auto source = sized<mfy_kernel_source>();
  source.name = name.c_str();
  source.opencl = or_null(opencl);
  source.opencl_options = or_null(options);
  source.cuda = or_null(cuda);
  source.cuda_size = cuda.size();
  source.hip = or_null(hip);
  source.hip_size = hip.size();
  source.hip_options = or_null(hip_options);
  return create<Kernel>(mfy_kernel_create, &source);
}

/// For one launch, as `function` holds that launch's values and tensors. `kinds` has one byte for each argument.
Kernel create_host_kernel(const nb::bytes& name, nb::handle function, const nb::bytes& kinds) {
  std::vector<mfy_parameter> parameters;
  for (const char kind : std::string_view(kinds.c_str(), kinds.size())) parameters.push_back({kind, 0});
  auto source = sized<mfy_kernel_source>();
  source.name = name.c_str();
  source.host_parameters = parameters.data();
  source.host_parameter_count = parameters.size();
  source.host = [](const mfy_grid*, const mfy_host_argument* arguments, void* given) {
    return run_host_function(static_cast<PyObject*>(given), arguments);
  };
  Kernel kernel;
  hand_over(function, [&](mfy_owner owner) {
    source.host_owner = owner;
    call(mfy_kernel_create, &source, kernel.out());
  });
  return kernel;
}

/// `given` is its kind, and a Tensor, the bytes of a value, or the size of local memory.
mfy_argument argument_of(nb::handle given) {
  const auto kind = nb::cast<mfy_argument_kind>(given[0]);
  const nb::object what = given[1];
  if (nb::isinstance<Tensor>(what)) return {kind, span_of(nb::cast<const Tensor&>(what)).buffer, nullptr, 0};
  if (!nb::isinstance<nb::bytes>(what)) return {kind, {}, nullptr, nb::cast<std::uint64_t>(what)};
  const auto value = nb::borrow<nb::bytes>(what);
  return {kind, {}, value.c_str(), value.size()};
}

void launch(const Stream& stream, const Kernel& kernel, const nb::tuple& size, const nb::tuple& group,
            const nb::tuple& given) {
  mfy_grid grid{static_cast<std::uint32_t>(size.size()), {}, {}};
  for (std::size_t axis = 0; axis < size.size() && axis < std::size(grid.size); ++axis) {
    grid.size[axis] = nb::cast<std::uint64_t>(size[axis]);
    if (axis < group.size()) grid.group[axis] = nb::cast<std::uint64_t>(group[axis]);
  }
  std::vector<mfy_argument> arguments;
  arguments.reserve(given.size());
  for (const nb::handle argument : given) arguments.push_back(argument_of(argument));
  call(mfy_launch, stream.get(), kernel.get(), &grid, arguments.data(), arguments.size());
}

}  // namespace

void bind_streams(nb::module_& module) {
  nb::class_<Stream>(module, "Stream", nb::is_weak_referenceable())
      .def("__init__", [](Stream* closed) { (new (closed) Stream)->is_detached = true; })
      .def_rw("implicit", &Stream::implicit)
      .def_rw("pageable_is_ready", &Stream::pageable_is_ready)
      .def_ro("closed", &Stream::is_detached);
  module.def("create_stream", [](const Device& device) { return create<Stream>(mfy_stream_create, device.get()); });
  module.def("adopt_stream", adopt_stream);
  module.def("detach", detach);
  module.def("sync", [](const Stream& stream) { call(mfy_stream_sync, stream.get()); });
  module.def("sync_for", [](const Stream& stream, std::uint64_t nanoseconds) {
    return result_of<bool>(mfy_stream_sync_for, stream.get(), nanoseconds);
  });
  module.def("flush", [](const Stream& stream) { call(mfy_stream_flush, stream.get()); });
  module.def("stream_native", [](const Stream& stream, mfy_backend backend) {
    return number_of(result_of<void*>(mfy_stream_native, stream.get(), backend));
  });
  module.def("begin_native", [](const Stream& stream, mfy_backend backend) {
    return number_of(result_of<void*>(mfy_stream_begin_native, stream.get(), backend));
  });
  module.def("end_native", [](const Stream& stream) { call(mfy_stream_end_native, stream.get()); });
  module.def("call_function", call_function);

  static_cast<void>(nb::class_<Event>(module, "Event"));
  module.def("record", record);
  module.def("wait",
             [](const Stream& stream, const Event& event) { call(mfy_stream_wait, stream.get(), event.get()); });
  module.def("wait_tensor", [](const Stream& stream, const Tensor& tensor, bool writes) {
    call(mfy_stream_wait_buffer, stream.get(), span_of(tensor).buffer, !writes);
  });
  module.def("wait_native", [](const Stream& stream, mfy_backend backend, std::uintptr_t event) {
    call(mfy_stream_wait_native, stream.get(), backend, pointer_at(event));
  });
  module.def("event_native", [](const Event& event, mfy_backend backend) {
    return number_of(result_of<void*>(mfy_event_native, event.get(), backend));
  });
  module.def("event_ready", [](const Event& event) { return result_of<bool>(mfy_event_ready, event.get()); });
  module.def("event_wait", [](const Event& event) { call(mfy_event_wait, event.get()); });
  module.def("event_wait_for", [](const Event& event, std::uint64_t nanoseconds) {
    return result_of<bool>(mfy_event_wait_for, event.get(), nanoseconds);
  });
  module.def("event_elapsed", [](const Event& start, const Event& end) {
    return result_of<std::int64_t>(mfy_event_elapsed, start.get(), end.get());
  });

  static_cast<void>(nb::class_<Kernel>(module, "Kernel"));
  module.def("create_kernel", create_kernel);
  module.def("create_host_kernel", create_host_kernel);
  module.def("host_argument_address", [](std::uintptr_t arguments, std::size_t index) {
    return number_of(static_cast<const mfy_host_argument*>(pointer_at(arguments))[index].data);
  });
  module.def("build",
             [](const Kernel& kernel, const Device& device) { call(mfy_kernel_build, kernel.get(), device.get()); });
  module.def("launch", launch);

  nb::class_<Hold>(module, "Hold").def("release", [](Hold& hold) { const Hold released(hold.take()); });
  module.def("sim_hold", [](const Stream& stream) { return create<Hold>(mfy_sim_hold_create, stream.get()); });
}

}  // namespace binding
