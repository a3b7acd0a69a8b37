#pragma once

#include <atomic>
#include <cstddef>
#include <deque>
#include <functional>
#include <thread>

namespace mlp {

// Runs the parts of a task in parallel. Each part makes single-threaded BLAS calls, so a step has
// three barriers instead of two for each product, and no BLAS thread spins between steps.
class ThreadPool {
 public:
  using Task = std::function<void(std::size_t part)>;

  ThreadPool() = default;
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  // `task` must not throw. It runs with denormals flushed, on any thread.
  void run(std::size_t parts, const Task& task);

 private:
  enum State : int { idle, assigned, working, stopping };

  struct alignas(128) Worker {
    std::atomic<int> state{idle};
    std::thread thread;
  };

  void serve(Worker& worker, std::size_t part);

  std::deque<Worker> workers_;  // workers_[n] runs part n + 1
  const Task* task_ = nullptr;
};

}  // namespace mlp
