#include "thread_pool.hpp"

#include <chrono>

#include "kernels.hpp"

namespace mlp {
namespace {

// Waking a core takes longer than most gaps within a step. So a thread first spins and yields for
// as long as a loader may delay the other thread, and only then sleeps.
int wait_for_change(const std::atomic<int>& state, int from) {
  constexpr std::chrono::milliseconds patience(2);
  for (const auto until = std::chrono::steady_clock::now() + patience;
       state == from && std::chrono::steady_clock::now() < until;) {
    std::this_thread::yield();
  }
  state.wait(from);
  return state;
}

}  // namespace

ThreadPool::~ThreadPool() {
  for (Worker& worker : workers_) {
    worker.state = stopping;
    worker.state.notify_all();
    if (worker.thread.joinable()) {
      worker.thread.join();
    }
  }
}

void ThreadPool::serve(Worker& worker, std::size_t part) {
  const FlushDenormals flushed;
  while (wait_for_change(worker.state, idle) != stopping) {
    if (int expected = assigned; worker.state.compare_exchange_strong(expected, working)) {
      (*task_)(part);
      worker.state = idle;
      worker.state.notify_all();
    }
  }
}

void ThreadPool::run(std::size_t parts, const Task& task) {
  while (workers_.size() + 1 < parts) {
    Worker& worker = workers_.emplace_back();
    worker.thread = std::thread([this, &worker, part = workers_.size()] { serve(worker, part); });
  }
  task_ = &task;
  for (std::size_t part = 1; part < parts; ++part) {
    workers_[part - 1].state = assigned;
    workers_[part - 1].state.notify_all();
  }
  const FlushDenormals flushed;
  task(0);
  // A helper that hasn't started has no core right now, so this thread runs its part.
  for (std::size_t part = 1; part < parts; ++part) {
    if (int expected = assigned; workers_[part - 1].state.compare_exchange_strong(expected, idle)) {
      task(part);
    }
  }
  for (std::size_t part = 1; part < parts; ++part) {
    wait_for_change(workers_[part - 1].state, working);
  }
}

}  // namespace mlp
