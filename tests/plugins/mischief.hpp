// Ways for the test plugins to misbehave, and to talk to a test through files.
#pragma once

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <stoker/plugin.hpp>
#include <string>
#include <vector>

namespace mischief {

// In one write, so that the lines of several processes don't mix.
inline void append_line(const std::string& path, const std::string& line) {
  const int fd = ::open(path.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
  const std::string text = line + "\n";
  const bool written = fd >= 0 && ::write(fd, text.data(), text.size()) > 0;
  ::close(fd);
  if (!written) {
    throw std::runtime_error("cannot write " + path);
  }
}

// Creates PATH.reached, and goes on when the test creates PATH.open.
inline void wait_at_gate(const std::string& path) {
  append_line(path + ".reached", std::to_string(::getpid()));
  while (::access((path + ".open").c_str(), F_OK) != 0) {
    ::usleep(1000);
  }
}

// Always, without a path; else only for the caller that creates the file.
inline bool is_first_time(const std::string& path) {
  return path.empty() ||
         ::close(::open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600)) == 0;
}

inline stoker::OptionList with_fault_options(stoker::OptionList options) {
  using stoker::Option;
  options.insert(
      options.end(),
      {Option::text("fault", "What goes wrong.")
           .words({"none", "error", "retry", "crash", "abort", "overflow", "exit", "hang", "spin",
                   "freeze", "bad_alloc", "break", "nan", "label"})
           .defaults_to("none")
           .resumable(),
       Option::integer("fault_at", "On which sample or step.").defaults_to("0").resumable(),
       Option::integer("also_at", "And on which others.").list().defaults_to("[]").resumable(),
       Option::integer("fault_rank", "The only rank on which it happens.").resumable(),
       Option::path("once",
                    "If set, the fault happens only while this file doesn't exist, and creates it.")
           .resumable()});
  return options;
}

// These three are looked for in stacks.
[[gnu::noinline]] inline void write_to_nowhere() {
  *static_cast<volatile int*>(::mmap(nullptr, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)) =
      1;
}

[[gnu::noinline]] inline std::size_t recurse(std::size_t depth) {
  return depth == SIZE_MAX ? 0 : recurse(depth + 1) + 1;
}

[[gnu::noinline, noreturn]] inline void wait_for_ever() {
  while (true) {
    ::pause();
  }
}

class Fault {
 public:
  explicit Fault(const stoker::Options& options, std::uint64_t rank = 0)
      : kind_(options.get<std::uint64_t>("fault_rank", rank) == rank
                  ? options.get<std::string>("fault")
                  : "none"),
        places_(options.get<std::vector<std::uint64_t>>("also_at")),
        once_(options.get<std::string>("once", "")) {
    places_.push_back(options.get<std::uint64_t>("fault_at"));
  }

  // Returns the kinds that the caller has to act out, else "".
  std::string strike(std::uint64_t at) const {
    if (is_broken_) {
      throw std::runtime_error("the decoder is gone");
    }
    if (kind_ == "none" || std::ranges::count(places_, at) == 0 || !is_first_time(once_)) {
      return "";
    }
    if (kind_ == "error") {
      throw stoker::BadInput("a scripted error");
    }
    if (kind_ == "retry") {
      throw stoker::Retry("a scripted hiccup");
    }
    if (kind_ == "break") {
      is_broken_ = true;
      throw std::runtime_error("the decoder has died");
    }
    if (kind_ == "bad_alloc") {
      throw std::bad_alloc();
    }
    break_down();
    return kind_;
  }

 private:
  void break_down() const {
    if (kind_ == "nan" || kind_ == "label") {
      return;
    }
    std::printf("about to %s\n", kind_.c_str());
    if (kind_ == "crash") {
      write_to_nowhere();
    } else if (kind_ == "abort") {
      std::abort();
    } else if (kind_ == "overflow") {
      recurse(0);
    } else if (kind_ == "exit") {
      std::exit(0);
    } else if (kind_ == "hang") {
      wait_for_ever();
    } else if (kind_ == "freeze") {
      std::raise(SIGSTOP);
    }
    while (kind_ == "spin") {
      ::getpid();
    }
  }

  std::string kind_;
  std::vector<std::uint64_t> places_;
  std::string once_;
  mutable bool is_broken_ = false;
};

}  // namespace mischief
