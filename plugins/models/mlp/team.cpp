#include "team.hpp"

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

Team::~Team() {
  for (Helper& helper : helpers_) {
    helper.state = dismissed;
    helper.state.notify_all();
    if (helper.thread.joinable()) {
      helper.thread.join();
    }
  }
}

void Team::serve(Helper& helper, std::size_t part) {
  const FlushDenormals flushed;
  while (wait_for_change(helper.state, resting) != dismissed) {
    if (int expected = assigned; helper.state.compare_exchange_strong(expected, working)) {
      (*task_)(part);
      helper.state = resting;
      helper.state.notify_all();
    }
  }
}

void Team::run(std::size_t parts, const Task& task) {
  while (helpers_.size() + 1 < parts) {
    Helper& helper = helpers_.emplace_back();
    helper.thread = std::thread([this, &helper, part = helpers_.size()] { serve(helper, part); });
  }
  task_ = &task;
  for (std::size_t part = 1; part < parts; ++part) {
    helpers_[part - 1].state = assigned;
    helpers_[part - 1].state.notify_all();
  }
  const FlushDenormals flushed;
  task(0);
  // A helper that hasn't started has no core right now, so this thread runs its part.
  for (std::size_t part = 1; part < parts; ++part) {
    if (int expected = assigned;
        helpers_[part - 1].state.compare_exchange_strong(expected, resting)) {
      task(part);
    }
  }
  for (std::size_t part = 1; part < parts; ++part) {
    wait_for_change(helpers_[part - 1].state, working);
  }
}

}  // namespace mlp
