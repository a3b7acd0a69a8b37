#pragma once

#include <array>
#include <cstdint>
#include <mutex>
#include <vector>

#include "guard/guard.hpp"
#include "ipc/child.hpp"

namespace stoker::plugin {

class Instance;

// Delivers the run's signals to plugins' hooks and to libraries' own handlers, outside any signal
// handler. Its thread also receives the signals that a plugin has blocked in all other threads.
class Relay {
 public:
  // Also arms the guard. A process has one relay, which lives until the process exits.
  static void start(ipc::Child& child);
  static Relay& of_this_process();
  static bool is_this_thread();

  void add(Instance& instance);
  // Returns once none of the instance's hooks is running.
  void remove(Instance& instance);

  // Call this on the main thread, after the last checkpoint. It runs the hooks that are still due,
  // every shutdown hook, and then libraries' handlers for the signals that the run has received.
  void shut_down();

 private:
  struct Listener {
    Instance* instance;
    bool knows_of_stop = false;
  };
  using Counts = std::array<std::uint32_t, std::tuple_size_v<ipc::Board::BySignal>>;

  explicit Relay(ipc::Child& child);

  [[noreturn]] void serve();
  void call_hooks(ipc::ThreadStatus& thread_status);
  void call_foreign_handlers(const ipc::Board::BySignal& due, ipc::ThreadStatus& thread_status);

  ipc::Child* child_;
  std::mutex mutex_;
  std::vector<Listener> listeners_;
  Counts told_{};
  Counts handled_{};
  // These are the handlers of the signal that is being delivered.
  std::array<guard::Handler, guard::most_libraries> handlers_{};
  std::size_t handler_count_ = 0;
  std::size_t next_handler_ = 0;
  bool shut_ = false;
};

}  // namespace stoker::plugin
