#include "base/os/process.hpp"

#include <pthread.h>

#include <csignal>
#include <system_error>

#include "base/failure.hpp"
#include "base/os/cpus.hpp"

namespace mfy {
namespace {

/// A new thread inherits its creator's mask, so the mask is set around its creation.
class SignalsBlocked {
 public:
  SignalsBlocked() {
    sigset_t blocked;
    sigfillset(&blocked);
    for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGPROF}) sigdelset(&blocked, fault);
    pthread_sigmask(SIG_SETMASK, &blocked, &before_);
  }
  SignalsBlocked(const SignalsBlocked&) = delete;
  SignalsBlocked& operator=(const SignalsBlocked&) = delete;
  ~SignalsBlocked() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

 private:
  sigset_t before_{};
};

}  // namespace

constinit std::atomic<std::uint32_t> fork_count{0};

void watch_forks() noexcept {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, [] { pthread_atfork(nullptr, nullptr, [] { fork_count.fetch_add(1); }); });
}

std::thread start_thread(const char* name, std::function<void()> body) {
  const SignalsBlocked blocked;
  try {
    std::thread thread(std::move(body));
    pthread_setname_np(thread.native_handle(), name);
    const cpu_set_t cpus = process_cpus();
    pthread_setaffinity_np(thread.native_handle(), sizeof cpus, &cpus);
    return thread;
  } catch (const std::system_error& error) {
    fail(Code::out_of_memory, "cannot start a thread: ", error.what());
  }
}

}  // namespace mfy
