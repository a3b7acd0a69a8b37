// Forks, and what makes them deadlock.
#pragma once

#include <cblas.h>
#include <pthread.h>
#include <sys/wait.h>

#include <cstring>
#include <fstream>
#include <mutex>
#include <thread>

#include "signals.hpp"

namespace rogue {

inline std::mutex contended;

// A child forked at a random instant would find it locked for good.
inline void hog_a_lock() {
  std::thread([] {
    while (true) {
      contended.lock();
      ::usleep(300);
      contended.unlock();
      ::usleep(10);
    }
  }).detach();
}

// OpenBLAS's at-fork handler waits for its pool, which this keeps busy. It returns before the exit,
// at which OpenBLAS does the same.
inline std::jthread keep_blas_busy() {
  openblas_set_num_threads(2);
  return std::jthread([](const std::stop_token& stop) {
    constexpr int side = 300;
    const std::vector<float> factor(std::size_t{side} * side, 1.0F);
    std::vector<float> product(factor.size());
    while (!stop.stop_requested()) {
      cblas_sgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, side, side, side, 1, factor.data(),
                  side, factor.data(), side, 0, product.data(), side);
    }
  });
}

inline void block_at_fork() { ::pthread_atfork(mischief::wait_for_ever, nullptr, nullptr); }

// Writes to every descriptor and to all shared memory that the child has.
inline void vandalise() {
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    void* start = nullptr;
    void* end = nullptr;
    if (line.find(" rw-s ") != std::string::npos &&
        std::sscanf(line.c_str(), "%p-%p", &start, &end) == 2) {
      std::fill(static_cast<char*>(start), static_cast<char*>(end), '\xff');
    }
  }
  for (int fd = 3; fd < 64; ++fd) {
    std::ignore = ::write(fd, "\1\0\0\0garbage", 11);
  }
}

inline void fork_and(const std::string& what, const stoker::Host& host) {
  const pid_t child = ::fork();
  if (child < 0) {
    note(std::string("fork failed: ") + std::strerror(errno));
    return;
  }
  if (child == 0) {
    if (what == "vandalise") {
      host.info("from the child");
      host.progress();
      vandalise();
    } else if (what == "raise") {
      std::raise(SIGTERM);
    } else if (what == "linger") {
      ::setsid();
      mischief::wait_for_ever();
    } else if (what == "return") {
      return;
    }
    ::_exit(0);
  }
  if (int status = 0; what != "linger" && ::waitpid(child, &status, 0) == child) {
    note("child ended with " +
         std::to_string(WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status)));
  }
}

// As CPython's subprocess does, in memory that it shares with its parent.
inline void reset_signals_in_vfork_child() {
  const pid_t child = ::vfork();  // NOLINT(bugprone-*)
  if (child == 0) {
    for (const int signal : requests) {
      std::signal(signal, SIG_DFL);
    }
    ::_exit(0);
  }
  ::waitpid(child, nullptr, 0);
}

}  // namespace rogue
