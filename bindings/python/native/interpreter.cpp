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

/// Before 3.14, an interpreter that exits ends its daemon threads with pthread_exit as they ask for the GIL. Unwinding
/// through the library would abort the process, so such a thread stays here, as it does in later versions.
[[noreturn]] void park() {
  for (;;) pause();
}

/// Runs from `atexit`, while other threads can still take the GIL.
void begin_exit() {
  const WithoutGil unlocked;
  mfy_request_settle_all();  // first, since a Request may stand behind a host function
  exiting = true;
  while (entered > 0) usleep(1000);
}

}  // namespace

void throw_last_error(mfy_status status) { throw Failure{status, mfy_last_error()}; }

void raise_error(const Failure& failure) {
  try {
    const nb::object message = text(failure.message.data(), failure.message.size());
    const nb::object error = nb::module_::import_("memferry._errors").attr("error_for")(failure.status, message);
    PyErr_SetObject(error.type().ptr(), error.ptr());
  } catch (nb::python_error& other) {
    other.restore();
  }
}

WithoutGil::~WithoutGil() {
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
  const bool may = !exiting;
  if (may) reenter(body, data);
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
      const char* const message = outcome ? PyUnicode_AsUTF8(outcome) : nullptr;
      PyErr_Clear();
      run.status = mfy_fail(MFY_ERROR_MISUSE, message ? message : "a host function was interrupted");
    }
    Py_XDECREF(outcome);
  };
  return enter(body, &state) ? state.status
                             : mfy_fail(MFY_ERROR_MISUSE, "Python is exiting, and runs no host function");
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
  pthread_atfork(nullptr, nullptr, [] { entered = 0; });
  nb::module_::import_("atexit").attr("register")(nb::cpp_function(begin_exit));
  module.def("version", mfy_version);
}

}  // namespace binding
