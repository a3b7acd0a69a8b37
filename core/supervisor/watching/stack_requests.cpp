#include "supervisor/watching/stack_requests.hpp"

#include <unistd.h>

#include <algorithm>
#include <csignal>

namespace stoker::supervisor {

std::vector<ipc::Subject> StackRequests::subjects_of(const Request& request,
                                                     const ProcessSet& children) const {
  std::vector<ipc::Subject> subjects;
  for (const ChildProcess& child : children.all()) {
    if (child.alive) {
      subjects.push_back({child.label(), child.process.pid,
                          child.status_index != ChildProcess::not_on_board
                              ? std::optional(child.status_index)
                              : std::nullopt,
                          false, std::ranges::count(request.background, child.process.pid) > 0});
    }
  }
  if (request.pids.empty()) {
    for (std::size_t at = 0; other_processes_ != nullptr && at < other_processes_->all().size();
         ++at) {
      if (const ChildProcess& child = other_processes_->all()[at]; child.alive) {
        subjects.push_back({child.label(), child.process.pid});
      }
    }
    subjects.insert(subjects.end(), {{"supervisor", ::getpid()}, {"keeper", keeper_}});
    return subjects;
  }
  std::vector<ipc::Subject> chosen;
  for (const pid_t pid : request.pids) {
    if (const auto found = std::ranges::find(subjects, pid, &ipc::Subject::pid);
        found != subjects.end()) {
      chosen.emplace_back(*found).will_fail = pid == request.pids.front();
    }
  }
  return chosen;
}

void StackRequests::advance(const ProcessSet& children, double now) {
  if (examination_ && now > deadline_) {
    ::kill(examination_->pid(), SIGKILL);
    close_first();
  }
  while (!examination_ && !waiting_.empty()) {
    try {
      const Request& request = waiting_.front();
      examination_.emplace(ipc::ExaminerJob{subjects_of(request, children), request.watch_seconds},
                           children.shared_board());
      deadline_ = now + request.most_seconds;
    } catch (const Failure&) {
      close_first();  // out of memory or processes, most likely: recovery matters more
    }
  }
}

void StackRequests::on_exit(pid_t pid) {
  if (examination_ && examination_->pid() == pid) {
    close_first();
  }
}

void StackRequests::close_all() {
  while (!waiting_.empty()) {
    close_first();
  }
}

void StackRequests::close_first() {
  const Value stacks = examination_ ? examination_->findings() : Value::list();
  examination_.reset();
  const Request request = std::move(waiting_.front());
  waiting_.pop_front();
  request.then(stacks);
}

}  // namespace stoker::supervisor
