#pragma once

#include <atomic>
#include <cstddef>
#include <deque>
#include <functional>
#include <thread>

namespace mlp {

// Runs the parts of a task in parallel. Each part makes single-threaded BLAS calls, so a step has
// three barriers instead of two for each product, and no BLAS thread spins between steps.
class Team {
 public:
  using Task = std::function<void(std::size_t part)>;

  Team() = default;
  Team(const Team&) = delete;
  Team& operator=(const Team&) = delete;
  ~Team();

  // `task` must not throw. It runs with denormals flushed, on any thread.
  void run(std::size_t parts, const Task& task);

 private:
  enum State : int { resting, assigned, working, dismissed };

  struct alignas(128) Helper {
    std::atomic<int> state{resting};
    std::thread thread;
  };

  void serve(Helper& helper, std::size_t part);

  std::deque<Helper> helpers_;  // helpers_[n] runs part n + 1
  const Task* task_ = nullptr;
};

}  // namespace mlp
