#include "os/work_queue.hpp"

#include <pthread.h>

#include <chrono>
#include <condition_variable>
#include <csignal>
#include <deque>
#include <mutex>
#include <system_error>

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
      job.run = nullptr;  // what it holds is released before it counts as finished
      lock.lock();
      failure = failure ? failure : thrown;
      busy = false;
      backlog -= job.weight;
      changed.notify_all();
    }
  }
};

WorkQueue::WorkQueue(const char* thread_name) : shared_(std::make_shared<Shared>()) {
  // The thread inherits the mask: signals are for the main thread.
  sigset_t all;
  sigset_t before;
  ::sigfillset(&all);
  ::pthread_sigmask(SIG_SETMASK, &all, &before);
  try {
    thread_ = std::thread([shared = shared_] { shared->serve(); });
  } catch (const std::system_error&) {
    throw failed(
        "cannot start a thread; raise the limit on processes or on memory (ulimit -u, -v)");
  }
  ::pthread_sigmask(SIG_SETMASK, &before, nullptr);
  ::pthread_setname_np(thread_.native_handle(), thread_name);
}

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
