// What libraries do to signals.
#pragma once

#include <dlfcn.h>
#include <pthread.h>

#include <array>
#include <csetjmp>
#include <filesystem>

#include "../mischief.hpp"

namespace rogue {

inline void note(const std::string& text) { mischief::append_line("calls", NAME " " + text); }

inline constexpr std::array requests{SIGTERM, SIGINT, SIGUSR1};
inline std::array<struct sigaction, NSIG> handlers_before;

// With the checkpoints that exist by then.
inline void note_signal(int signal) {
  std::error_code ignored;
  const std::filesystem::directory_iterator saved("run/checkpoints", ignored);
  note(std::to_string(signal) + " after " +
       std::to_string(std::count_if(begin(saved), end(saved), [](const auto& entry) {
         return entry.path().filename().string().starts_with("step-");
       })));
}

inline void note_and_chain(int signal) {
  note_signal(signal);
  if (const auto before = handlers_before.at(static_cast<std::size_t>(signal)).sa_handler;
      before != SIG_DFL && before != SIG_IGN) {
    before(signal);
  }
}

inline void note_and_exit(int signal) {
  note_signal(signal);
  std::exit(3);
}

inline void note_and_die(int signal) {
  note_signal(signal);
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

inline void hang(int /*signal*/) { mischief::wait_for_ever(); }

inline void take_requests(const std::string& how) {
  // Straight from libc, as a library that is loaded with RTLD_DEEPBIND gets it.
  const auto unguarded = reinterpret_cast<decltype(&::sigaction)>(
      ::dlsym(::dlopen("libc.so.6", RTLD_NOW | RTLD_NOLOAD), "sigaction"));
  for (const int signal : requests) {
    struct sigaction action {};
    action.sa_handler = how == "chain" ? note_and_chain : note_signal;
    if (how == "sigaction" || how == "chain" || how == "bypass") {
      (how == "bypass" ? unguarded : ::sigaction)(
          signal, &action, &handlers_before.at(static_cast<std::size_t>(signal)));
    } else if (how == "block") {
      ::sigaddset(&action.sa_mask, signal);
      ::pthread_sigmask(SIG_BLOCK, &action.sa_mask, nullptr);
    } else if (how == "exit" || how == "die") {
      std::signal(signal, how == "exit" ? note_and_exit : note_and_die);
    } else if (how == "ignore" || how == "hang") {
      std::signal(signal, how == "hang" ? hang : SIG_IGN);
    }
  }
}

inline char* guard_page = nullptr;
inline sigjmp_buf way_out;

// As a garbage collector does.
inline void mend(int signal, siginfo_t* info, void* /*context*/) {
  if (info->si_addr == guard_page) {
    note("mended");
    ::mprotect(guard_page, 1, PROT_READ | PROT_WRITE);
  } else {
    note("declined");
    std::signal(signal, SIG_DFL);
  }
}

inline void jump_out(int /*signal*/, siginfo_t* /*info*/, void* /*context*/) {
  note("jumped");
  ::siglongjmp(way_out, 1);
}

// As Python's faulthandler does.
inline void report_and_raise(int signal, siginfo_t* /*info*/, void* /*context*/) {
  note("reported");
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

inline void do_nothing(int /*signal*/, siginfo_t* /*info*/, void* /*context*/) {}

inline void take_faults(const std::string& how) {
  struct sigaction action {};
  action.sa_flags = SA_SIGINFO;
  for (const auto& [name, handler] : {std::pair("mend", &mend),
                                      {"jump", &jump_out},
                                      {"report", &report_and_raise},
                                      {"nothing", &do_nothing}}) {
    if (how == name) {
      action.sa_sigaction = handler;
      ::sigaction(SIGSEGV, &action, nullptr);
    }
  }
}

inline void touch_guard_page(bool in_libc) {
  static void* const page = ::mmap(nullptr, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  guard_page = static_cast<char*>(page);
  ::mprotect(page, 1, PROT_NONE);
  if (in_libc) {
    std::snprintf(guard_page, 9, "%d", ::getpid());
  } else if (sigsetjmp(way_out, 0) == 0) {
    *static_cast<volatile char*>(guard_page) = 1;
  }
}

}  // namespace rogue
