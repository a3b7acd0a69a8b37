#pragma once

#include <deque>
#include <functional>
#include <optional>

#include "ipc/examination.hpp"
#include "supervisor/processes/process_set.hpp"

namespace stoker::supervisor {

// Runs one examination at a time, since a thread can have only one tracer.
class StackRequests {
 public:
  struct Request {
    // The first pid is about to be killed. An empty list means all, with keeper and supervisor.
    std::vector<pid_t> pids;
    double most_seconds;
    // This receives the stacks that were taken in time, which may be none.
    std::function<void(const Value& stacks)> then;
    // If this is above 0, the processes are watched for so long, and no stacks are taken.
    double watch_seconds = 0;
    std::vector<pid_t> background{};
  };

  // `others` is included when every process is examined. It may be null.
  StackRequests(pid_t keeper, const ProcessSet* others)
      : keeper_(keeper), other_processes_(others) {}

  void open(Request request) { waiting_.push_back(std::move(request)); }

  // Starts the next request, or gives up on a request that takes too long.
  void advance(const ProcessSet& children, double now);
  void on_exit(pid_t pid);
  std::optional<pid_t> examiner() const {
    return examination_ ? std::optional(examination_->pid()) : std::nullopt;
  }
  // Completes all requests. Call it when ending the process set has killed the examiner too.
  void close_all();

 private:
  std::vector<ipc::Subject> subjects_of(const Request& request, const ProcessSet& children) const;
  void close_first();

  pid_t keeper_;
  const ProcessSet* other_processes_;
  std::deque<Request> waiting_;  // the first is under way if there is an examination
  std::optional<ipc::Examination> examination_;
  double deadline_ = 0;
};

}  // namespace stoker::supervisor
