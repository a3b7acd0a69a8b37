// A thread can take its own stack in a signal handler, for the examiner to read from the board. All
// of this is inline, since the agent can't link the layer.
#pragma once

#include <execinfo.h>

#include <algorithm>
#include <csignal>

#include "foundation/os/signals.hpp"
#include "ipc/board.hpp"

namespace stoker::ipc {

// The first backtrace() loads the unwinder, which is unsafe in a signal handler.
inline void load_unwinder() {
  void* unused = nullptr;
  ::backtrace(&unused, 1);
}

inline void take_trace(Trace& trace, const void* instruction) {
  std::array<void*, std::tuple_size_v<decltype(trace.addresses)>> frames{};
  void** const end = frames.data() + ::backtrace(frames.data(), static_cast<int>(frames.size()));
  // The frames before the interrupted instruction are the signal handler's.
  void** const first = std::find(frames.data(), end, instruction);
  trace.addresses[0] = reinterpret_cast<std::uintptr_t>(instruction);
  std::transform(first, end, trace.addresses.begin(),
                 [](void* frame) { return reinterpret_cast<std::uintptr_t>(frame); });
  trace.depth = static_cast<std::uint32_t>(std::max<std::ptrdiff_t>(end - first, 1));
}

// Returns false if the examiner has not asked this thread.
inline bool answer_trace(ProcessStatus& status, const void* instruction) {
  if (status.asked.thread != os::thread_id() || status.asked.depth != 0) {
    return false;
  }
  take_trace(status.asked, instruction);
  os::futex_wake(status.asked.depth, 1);
  return true;
}

// Records the native and the Python stack of the first thread that crashes.
inline void note_crash(ProcessStatus& status, int signal, const void* instruction) {
  pid_t first = 0;
  if (status.crash.thread.compare_exchange_strong(first, os::thread_id())) {
    // This comes first, since reading a corrupted stack may crash again.
    status.crash_signal = signal;
    take_trace(status.crash, instruction);
    if (status.python.signal != 0 && ::ftruncate(status.python.fd, 0) == 0) {
      ::raise(status.python.dump_signal());
    }
  } else if (first != os::thread_id()) {
    ::sleep(60);  // the thread that crashed first ends the process
  }
}

}  // namespace stoker::ipc
