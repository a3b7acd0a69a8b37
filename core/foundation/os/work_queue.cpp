#include "foundation/os/work_queue.hpp"

#include <chrono>
#include <condition_variable>
#include <deque>
#include <mutex>

#include "foundation/os/signals.hpp"

namespace stoker::os {

struct WorkQueue::Shared {
  struct Job {
    std::function<void()> run;
    std::size_t weight;
  };

  std::mutex mutex;
  std::condition_variable changed;
  std::deque<Job> jobs;
  std::size_t backlog = 0;
  std::uint64_t finished = 0;
  bool busy = false;
  bool closing = false;
  std::optional<Failure> failure;

  void serve() {
    std::unique_lock lock(mutex);
    while (true) {
      changed.wait(lock, [&] { return closing || !jobs.empty(); });
      if (closing) {
        return;
      }
      Job job = std::move(jobs.front());
      jobs.pop_front();
      busy = true;
      lock.unlock();
      std::optional<Failure> thrown;
      try {
        job.run();
      } catch (const std::exception& exception) {
        thrown = as_failure(exception);
      }
      job.run = nullptr;  // releases the job's captures before it counts as finished
      lock.lock();
      failure = failure ? failure : thrown;
      busy = false;
      backlog -= job.weight;
      ++finished;
      changed.notify_all();
    }
  }
};

WorkQueue::WorkQueue(const char* thread_name)
    : shared_(std::make_shared<Shared>()),
      thread_(start_helper_thread(thread_name, [shared = shared_] { shared->serve(); })) {}

WorkQueue::~WorkQueue() {
  std::unique_lock lock(shared_->mutex);
  shared_->closing = true;
  const bool busy = shared_->busy;
  shared_->changed.notify_all();
  lock.unlock();
  if (busy) {
    thread_.detach();
  } else {
    thread_.join();
  }
}

void WorkQueue::post(std::function<void()> job, std::size_t weight) {
  {
    const std::scoped_lock lock(shared_->mutex);
    shared_->jobs.push_back({std::move(job), weight});
    shared_->backlog += weight;
  }
  shared_->changed.notify_all();
}

std::size_t WorkQueue::backlog() const {
  const std::scoped_lock lock(shared_->mutex);
  return shared_->backlog;
}

std::uint64_t WorkQueue::finished_jobs() const {
  const std::scoped_lock lock(shared_->mutex);
  return shared_->finished;
}

bool WorkQueue::wait_for_backlog(std::size_t most, double timeout_seconds) const {
  std::unique_lock lock(shared_->mutex);
  return shared_->changed.wait_for(lock, std::chrono::duration<double>(timeout_seconds),
                                   [&] { return shared_->backlog <= most; });
}

std::optional<Failure> WorkQueue::failure() const {
  const std::scoped_lock lock(shared_->mutex);
  return shared_->failure;
}

}  // namespace stoker::os
