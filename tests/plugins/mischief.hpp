// Ways for the test plugins to misbehave, and to talk to a test through files.
#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <csignal>
#include <cstdint>
#include <stoker/plugin.hpp>
#include <string>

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

inline stoker::OptionList with_fault_options(stoker::OptionList options) {
  using stoker::Option;
  options.insert(
      options.end(),
      {Option::text("fault", "What goes wrong.")
           .words({"none", "error", "retry", "crash", "hang", "nan", "label"})
           .defaults_to("none")
           .resumable(),
       Option::integer("fault_at", "On which sample or step.").defaults_to("0").resumable(),
       Option::path("once",
                    "If set, the fault happens only while this file doesn't exist, and creates it.")
           .resumable()});
  return options;
}

class Fault {
 public:
  explicit Fault(const stoker::Options& options)
      : kind_(options.get<std::string>("fault")),
        at_(options.get<std::uint64_t>("fault_at")),
        once_(options.get<std::string>("once", "")) {}

  // Returns the kinds that the caller has to act out, else "".
  std::string strike(std::uint64_t at) const {
    if (kind_ == "none" || at != at_ || (!once_.empty() && ::access(once_.c_str(), F_OK) == 0)) {
      return "";
    }
    if (!once_.empty()) {
      append_line(once_, "struck");
    }
    if (kind_ == "error") {
      throw stoker::BadInput("a scripted error");
    }
    if (kind_ == "retry") {
      throw stoker::Retry("a scripted hiccup");
    }
    if (kind_ == "crash") {
      std::raise(SIGSEGV);
    }
    while (kind_ == "hang") {
      ::pause();
    }
    return kind_;
  }

 private:
  std::string kind_;
  std::uint64_t at_;
  std::string once_;
};

}  // namespace mischief
