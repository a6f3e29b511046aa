#include "interpreter.hpp"

#include <memferry/c/request.h>
#include <pthread.h>
#include <unistd.h>

#include <atomic>

#include "parts.hpp"

namespace binding {
namespace {

std::atomic<bool> exiting{false};
std::atomic<int> entered{0};  // the calls of enter that are under way
thread_local int entered_here = 0;

/// The one that runs signal handlers and the exit. It alone uses `innermost`.
unsigned long main_thread = 0;
Interruptible* innermost = nullptr;

bool is_main_thread() { return PyThread_get_thread_ident() == main_thread; }

/// Before 3.14, an interpreter that exits ends its daemon threads with pthread_exit as they ask for the GIL. Unwinding
/// through the library would abort the process, so such a thread stays here, as it does in later versions.
[[noreturn]] void park() {
  for (;;) pause();
}

/// Runs from `atexit`, before the handlers that were registered earlier remove what the work may need.
void begin_exit(nb::handle) { call(mfy_finish_all); }

/// `atexit` drops its handlers' arguments once the last of them has run. That is the last moment at which other threads
/// can take the GIL.
void end_exit(void*) noexcept {
  if (PyEval_GetFrame()) return;  // a program has cleared the handlers, as multiprocessing does in a child
  const WithoutGil unlocked;
  mfy_finish_all();
  exiting = true;
  while (entered > 0) usleep(1000);
}

}  // namespace

void throw_last_error(mfy_status status) { throw Failure{status, mfy_last_error(), mfy_last_errno()}; }

void raise_error(const Failure& failure) {
  try {
    const nb::object message = text(failure.message.data(), failure.message.size());
    const nb::object error =
        nb::module_::import_("memferry._errors").attr("error_for")(failure.status, message, failure.system_error);
    PyErr_SetObject(error.type().ptr(), error.ptr());
  } catch (nb::python_error& other) {
    other.restore();
  }
}

bool made_room(const Failure& failure) {
  if (failure.status != MFY_ERROR_OUT_OF_MEMORY && failure.status != MFY_ERROR_OVER_BUDGET) return false;
  const std::uint64_t before = drops;
  nb::module_::import_("gc").attr("collect")();
  return drops != before;
}

Interruptible::Interruptible() noexcept : is_armed_(is_main_thread() && !exiting) {
  if (!is_armed_) return;
  outer_ = std::exchange(innermost, this);
  before_ = mfy_set_interrupt({check, this});
}

Interruptible::~Interruptible() {
  if (!is_armed_) return;
  innermost = outer_;
  mfy_set_interrupt(before_);
  const auto raise = [](void* given) {
    std::unique_ptr<nb::python_error>(static_cast<nb::python_error*>(given))->restore();
    return -1;
  };
  if (raised_) Py_AddPendingCall(raise, raised_.release());
}

void Interruptible::raise_if_interrupted() {
  if (const auto raised = std::move(raised_)) throw std::move(*raised);
}

void Interruptible::keep_exception() {
  if (is_main_thread() && innermost) innermost->raised_.reset(new (std::nothrow) nb::python_error);
}

bool Interruptible::check(void* self) {
  const auto& raised = static_cast<Interruptible*>(self)->raised_;
  const auto run_handlers = [](void*) {
    if (PyErr_CheckSignals() != 0) keep_exception();
  };
  if (!raised) reenter(run_handlers, nullptr);
  return raised != nullptr;
}

WithoutGil::~WithoutGil() {
  // A daemon thread whose work the exit has cut short would print a traceback.
  if (exiting && std::uncaught_exceptions() > 0 && entered_here == 0 && !is_main_thread()) park();
  try {
    PyEval_RestoreThread(state_);
  } catch (...) {
    park();
  }
}

void reenter(void (*body)(void*), void* data) noexcept {
  try {
    const PyGILState_STATE before = PyGILState_Ensure();
    PyObject* type = nullptr;
    PyObject* value = nullptr;
    PyObject* trace = nullptr;
    PyErr_Fetch(&type, &value, &trace);  // a handle may be dropped while an exception is on its way
    body(data);
    PyErr_Restore(type, value, trace);
    PyGILState_Release(before);
  } catch (...) {
    park();
  }
}

bool enter(void (*body)(void*), void* data) noexcept {
  ++entered;
  ++entered_here;
  const bool may = !exiting;
  if (may) reenter(body, data);
  --entered_here;
  --entered;
  return may;
}

mfy_status run_host_function(PyObject* function, const void* arguments) noexcept {
  struct Run {
    PyObject* function;
    unsigned long long arguments;
    mfy_status status = MFY_OK;
  } state{function, number_of(arguments)};
  const auto body = [](void* given) {
    Run& run = *static_cast<Run*>(given);
    PyObject* const outcome = PyObject_CallFunction(run.function, "K", run.arguments);
    if (outcome != Py_None) {
      const char* const message = outcome ? PyUnicode_AsUTF8AndSize(outcome, nullptr) : nullptr;
      if (PyErr_Occurred()) Interruptible::keep_exception();  // Ctrl-C, on a thread that runs the work it waits for
      PyErr_Clear();
      run.status = mfy_fail(MFY_ERROR_MISUSE, message ? message : "a host function was interrupted");
    }
    Py_XDECREF(outcome);
  };
  return enter(body, &state) ? state.status
                             : mfy_fail(MFY_ERROR_CANCELLED, "Python is exiting, and runs no host function");
}

nb::object text(const char* data, std::size_t size) {
  PyObject* const decoded = PyUnicode_DecodeUTF8(data, static_cast<Py_ssize_t>(size), "backslashreplace");
  if (!decoded) throw nb::python_error();
  return nb::steal(decoded);
}

void bind_interpreter(nb::module_& module) {
  // Objects that outlive the interpreter are no fault: the library is safe at exit.
  nb::set_leak_warnings(false);
  nb::register_exception_translator([](const std::exception_ptr& thrown, void*) {
    try {
      std::rethrow_exception(thrown);
    } catch (const Failure& failure) {
      raise_error(failure);
    }
  });
  main_thread = nb::cast<unsigned long>(nb::module_::import_("threading").attr("main_thread")().attr("ident"));
  pthread_atfork(nullptr, nullptr, [] {
    entered = entered_here;
    if (!is_main_thread()) innermost = nullptr;
    main_thread = PyThread_get_thread_ident();
  });
  nb::module_::import_("atexit").attr("register")(nb::cpp_function(begin_exit), nb::capsule(&exiting, end_exit));
  module.def("finish_all", [] { call(mfy_finish_all); });
  module.def("version", mfy_version);
}

}  // namespace binding
