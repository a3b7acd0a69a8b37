#include "host/plugin/relay.hpp"

#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdint>
#include <cstdlib>

#include "foundation/os/signals.hpp"
#include "host/plugin/guarding.hpp"
#include "host/plugin/instance.hpp"
#include "host/plugin/interpreter.hpp"

namespace stoker::plugin {
namespace {

Relay* the_relay = nullptr;
thread_local bool on_relay_thread = false;

}  // namespace

void Relay::start(ipc::Child& child) {
  arm_guard(child);
  the_relay = new Relay(child);
  os::start_helper_thread("stoker-relay", [] { the_relay->serve(); }).detach();
}

Relay& Relay::of_this_process() { return *the_relay; }

bool Relay::is_this_thread() { return on_relay_thread; }

Relay::Relay(ipc::Child& child) : child_(&child) {
  // A restarted process doesn't deliver the signals that its predecessor has delivered.
  for (const int signal : os::request_signals()) {
    const auto at = static_cast<std::size_t>(signal);
    if (!child.board().stops_on(signal)) {
      told_[at] = handled_[at] = child.board().signals_received[at];
    }
  }
}

void Relay::add(Instance& instance) {
  const std::scoped_lock lock(mutex_);
  listeners_.push_back({&instance});
  if (child_->board().stop_signal != 0) {
    child_->board().announce();
  }
}

void Relay::remove(Instance& instance) {
  const std::scoped_lock lock(mutex_);
  std::erase_if(listeners_, [&](const Listener& each) { return each.instance == &instance; });
}

void Relay::serve() {
  on_relay_thread = true;
  child_->status().relay_thread = os::thread_id();
  sigset_t none;
  ::sigemptyset(&none);
  ::pthread_sigmask(SIG_SETMASK, &none, nullptr);
  const ipc::Board& board = child_->board();
  ipc::ThreadStatus& thread_status = child_->status().relay;
  while (true) {
    const std::uint32_t change_count = board.change_count;
    guard::reclaim_signals();
    log_guard_notices();
    if (const std::scoped_lock lock(mutex_); !shut_) {
      call_hooks(thread_status);
      call_foreign_handlers(board.handlers_due, thread_status);
      thread_status.enter(ipc::Phase::idle);
    }
    constexpr timespec longest_wait{1, 0};
    os::futex_wait(board.change_count, change_count, &longest_wait);
  }
}

void Relay::call_hooks(ipc::ThreadStatus& thread_status) {
  const ipc::Board& board = child_->board();
  // Read the stop first, since the signal that causes a stop is published before the stop.
  const int stop_signal = board.stop_signal;
  for (const int signal : os::request_signals()) {
    const auto at = static_cast<std::size_t>(signal);
    if (const std::uint32_t received = board.signals_received[at];
        std::exchange(told_[at], received) != received) {
      for (const Listener& listener : listeners_) {
        listener.instance->tell(&stoker_lifecycle::on_signal, signal, thread_status);
      }
    }
  }
  for (Listener& listener : listeners_) {
    if (stop_signal != 0 && !std::exchange(listener.knows_of_stop, true)) {
      listener.instance->tell(&stoker_lifecycle::on_stop_request, stop_signal, thread_status);
    }
  }
}

// A handler that calls exit() enters this function again, which then goes on with the next handler.
void Relay::call_foreign_handlers(const ipc::Board::BySignal& due,
                                  ipc::ThreadStatus& thread_status) {
  for (const int signal : os::request_signals()) {
    const auto at = static_cast<std::size_t>(signal);
    const std::uint32_t wanted = due[at];
    if (handled_[at] >= wanted) {
      continue;
    }
    if (next_handler_ == 0) {
      handler_count_ = guard::handlers_of(signal, handlers_);
    }
    while (next_handler_ < handler_count_) {
      thread_status.enter(ipc::Phase::in_foreign_handler);
      guard::call(handlers_[next_handler_++], signal);
      if (interpreter() != nullptr && !on_relay_thread) {
        interpreter()->run_handlers();
      }
    }
    next_handler_ = 0;
    handled_[at] = wanted;
  }
}

void Relay::shut_down() {
  ipc::ThreadStatus& thread_status = child_->status().main;
  thread_status.enter(ipc::Phase::exiting);
  {
    const std::scoped_lock lock(mutex_);
    shut_ = true;
  }

  call_hooks(thread_status);
  std::for_each(listeners_.rbegin(), listeners_.rend(),
                [](const Listener& listener) { listener.instance->shut_down(); });
  // Many handlers end with exit(), so atexit callbacks run the remaining handlers.
  static bool finished = false;
  static constexpr auto call_remaining = [] {
    if (!finished && !is_forked_child()) {
      ipc::Child& child = *the_relay->child_;
      the_relay->call_foreign_handlers(child.board().signals_received, child.status().main);
    }
  };
  for (std::size_t chance = 0; chance < guard::most_libraries; ++chance) {
    std::atexit(call_remaining);
  }
  call_remaining();
  finished = true;
  thread_status.enter(ipc::Phase::exiting);
}

}  // namespace stoker::plugin
