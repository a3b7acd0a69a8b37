// This file defines the libc functions that the guard intercepts.
#include <dlfcn.h>
#include <unistd.h>

#include <cerrno>

#include "guard/registry.hpp"
#include "guard/state.hpp"

namespace stoker::guard {
namespace {

using SignalHandler = void (*)(int);

// Finds a libc function on first use, since a library's constructor may run before the guard's.
template <class Function>
class Real {
 public:
  constexpr explicit Real(const char* name) : name_(name) {}

  Function* get() {
    if (function_ == nullptr) {
      function_ = reinterpret_cast<Function*>(::dlsym(RTLD_NEXT, name_));
    }
    return function_;
  }

 private:
  const char* name_;
  std::atomic<Function*> function_ = nullptr;
};

constinit Real<int(int, const struct sigaction*, struct sigaction*)> libc_sigaction("sigaction");
constinit Real<SignalHandler(int, SignalHandler)> libc_signal("signal");
constinit Real<SignalHandler(int, SignalHandler)> libc_sysv_signal("sysv_signal");
constinit Real<SignalHandler(int, SignalHandler)> libc_sigset("sigset");
constinit Real<pid_t()> libc_fork("fork");

bool intercepts(int signal) { return holds(signal) && is_armed_here(); }

// Records a library's new action for a signal, and returns that library's previous action.
struct sigaction exchange(int signal, const struct sigaction* action, const void* caller) {
  // The handler's address identifies the library best, since a tail call hides the caller.
  const bool handles = action != nullptr && is_function(*action);
  const char* library =
      library_at(handles ? reinterpret_cast<const void*>(action->sa_handler) : caller);
  if (invoked_library != nullptr && library == library_at(&state)) {
    library = invoked_library;
  }
  const struct sigaction before = disposition(library, signal);
  if (action != nullptr) {
    set_disposition(library, signal, *action);
    if (state.core.on_change != nullptr && is_request(signal)) {
      state.core.on_change(signal);
    }
    if (action->sa_handler != SIG_DFL) {
      report_once({handles ? Notice::Kind::handles : Notice::Kind::ignores, signal, library});
    }
  }
  return before;
}

SignalHandler exchange_handler(int signal, SignalHandler handler, unsigned flags,
                               const void* caller) {
  struct sigaction action {};
  action.sa_handler = handler;
  action.sa_flags = static_cast<int>(flags);
  return exchange(signal, &action, caller).sa_handler;
}

}  // namespace

int real_sigaction(int signal, const struct sigaction* action, struct sigaction* before) {
  return libc_sigaction.get()(signal, action, before);
}

// NOLINTBEGIN(bugprone-reserved-identifier,readability-inconsistent-declaration-parameter-name,readability-identifier-naming)
#pragma GCC visibility push(default)
extern "C" {

int sigaction(int signal, const struct sigaction* action, struct sigaction* before) noexcept {
  if (!intercepts(signal)) {
    return real_sigaction(signal, action, before);
  }
  const struct sigaction replaced = exchange(signal, action, __builtin_return_address(0));
  if (before != nullptr) {
    *before = replaced;
  }
  return 0;
}

SignalHandler signal(int number, SignalHandler handler) noexcept {
  return intercepts(number)
             ? exchange_handler(number, handler, SA_RESTART, __builtin_return_address(0))
             : libc_signal.get()(number, handler);
}

// In strict ISO C, a call of signal() compiles to this function.
SignalHandler __sysv_signal(int number, SignalHandler handler) noexcept {
  return intercepts(number)
             ? exchange_handler(number, handler, SA_RESETHAND, __builtin_return_address(0))
             : libc_sysv_signal.get()(number, handler);
}

SignalHandler sigset(int number, SignalHandler handler) noexcept {
  return intercepts(number) && handler != SIG_HOLD
             ? exchange_handler(number, handler, 0, __builtin_return_address(0))
             : libc_sigset.get()(number, handler);
}

SignalHandler bsd_signal(int number, SignalHandler handler) noexcept
    __attribute__((alias("signal")));
SignalHandler sysv_signal(int number, SignalHandler handler) noexcept
    __attribute__((alias("__sysv_signal")));

pid_t fork() noexcept {
  if (const ForkPolicy policy = state.fork_policy; is_armed_here() && policy != ForkPolicy::allow) {
    const bool denied = policy == ForkPolicy::deny;
    report_once({denied ? Notice::Kind::fork_denied : Notice::Kind::forked, 0,
                 library_at(__builtin_return_address(0))});
    if (denied) {
      errno = EPERM;
      return -1;
    }
  }
  return libc_fork.get()();
}
}
#pragma GCC visibility pop
// NOLINTEND(bugprone-reserved-identifier,readability-inconsistent-declaration-parameter-name,readability-identifier-naming)

}  // namespace stoker::guard
