// A process in the user's Python, through which a native tracker reaches a package.
#pragma once

#include <sys/types.h>

#include <functional>
#include <string>

#include "foundation/os/fd.hpp"

namespace stoker::plugin {

class PythonHelper {
 public:
  // Starts the process if need be, and returns its answer. `progress` is called during the wait.
  const std::string& call(const std::string& interpreter, const std::string& request,
                          double timeout_seconds, const std::function<void()>& progress);

 private:
  void start(const std::string& interpreter);
  [[noreturn]] void give_up(const std::string& why);

  pid_t pid_ = 0;
  os::Fd socket_;  // the process exits when this is closed
  std::string answer_;
};

}  // namespace stoker::plugin
