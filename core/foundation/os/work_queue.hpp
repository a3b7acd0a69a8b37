#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <thread>

#include "foundation/base/failure.hpp"

namespace stoker::os {

// A helper thread that does jobs in order, for a caller that must not block on them.
class WorkQueue {
 public:
  explicit WorkQueue(const char* thread_name);
  WorkQueue(const WorkQueue&) = delete;
  WorkQueue& operator=(const WorkQueue&) = delete;
  // Drops the jobs that haven't begun. A running job is detached, not awaited, so jobs must own
  // what they use.
  ~WorkQueue();

  // The queue is unbounded. Callers limit it by backlog(), the total weight of unfinished jobs.
  void post(std::function<void()> job, std::size_t weight = 1);
  std::size_t backlog() const;
  std::uint64_t finished_jobs() const;

  // Returns false if the backlog is still above `most` after `timeout_seconds`.
  bool wait_for_backlog(std::size_t most, double timeout_seconds) const;

  // Returns the first exception that a job threw. Later jobs still run.
  std::optional<Failure> failure() const;

 private:
  struct Shared;
  std::shared_ptr<Shared> shared_;
  std::thread thread_;
};

}  // namespace stoker::os
