// What a test tells the doubles of the CUDA driver and NCCL, and what they tell it.
//
//   DOUBLE_FAULT="cuEventQuery 40 700 ..."  from its 40th call on, it returns 700; with -1, it
//                                           blocks, and with -2, it spins
//   DOUBLE_ONCE=FILE                        only in the process that creates this file
//   DOUBLE_CALLS=FILE                       gets a line for each noted call
#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <chrono>
#include <cstdlib>
#include <map>
#include <mutex>
#include <optional>
#include <sstream>
#include <string>

namespace doubles {

inline std::string variable(const char* name, const char* fallback = "") {
  const char* value = std::getenv(name);
  return value != nullptr ? value : fallback;
}

inline void note(const std::string& call) {
  const int fd =
      ::open(variable("DOUBLE_CALLS").c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
  if (fd >= 0 && ::write(fd, (call + "\n").data(), call.size() + 1) < 0) {
    std::abort();
  }
  ::close(fd);
}

inline bool is_chosen_process() {
  static const bool is_chosen =
      variable("DOUBLE_ONCE").empty() ||
      ::open(variable("DOUBLE_ONCE").c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600) >= 0;
  return is_chosen;
}

// 0 if this call is to succeed.
inline int scripted_result(const std::string& function) {
  static std::mutex mutex;
  static std::map<std::string, int> calls;
  static const std::string script = variable("DOUBLE_FAULT");
  if (script.empty()) {
    return 0;
  }
  std::unique_lock lock(mutex);
  const int call = ++calls[function];
  lock.unlock();
  std::istringstream faults(script);
  std::string name;
  for (int first = 0, result = 0; faults >> name >> first >> result;) {
    if (name == function && call >= first && is_chosen_process()) {
      if (result > 0) {
        return result;
      }
      while (true) {
        // The real driver's spin has counters and clocks too.
        result == -2 ? static_cast<void>(std::chrono::steady_clock::now())
                     : static_cast<void>(::pause());
      }
    }
  }
  return 0;
}

}  // namespace doubles
