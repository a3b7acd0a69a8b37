// Futexes let processes sleep on shared memory. std::atomic::wait works only within one process.
#pragma once

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <cstdint>
#include <ctime>

namespace stoker::os {

using FutexWord = std::atomic<std::uint32_t>;

// Returns at once if the word isn't `expected`. It may also wake spuriously.
inline void futex_wait(const FutexWord& word, std::uint32_t expected,
                       const timespec* timeout = nullptr) {
  ::syscall(SYS_futex, &word, FUTEX_WAIT, expected, timeout, nullptr, 0);
}

inline void futex_wake(const FutexWord& word, std::uint32_t sleepers) {
  ::syscall(SYS_futex, &word, FUTEX_WAKE, sleepers, nullptr, nullptr, 0);
}

}  // namespace stoker::os
