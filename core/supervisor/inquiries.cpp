#include "supervisor/inquiries.hpp"

#include <unistd.h>

#include <algorithm>
#include <csignal>

namespace stoker::supervisor {

std::vector<link::Subject> Inquiries::subjects_of(const Inquiry& inquiry, const Crew& crew) const {
  std::vector<link::Subject> subjects;
  for (const Member& member : crew.members()) {
    if (member.alive) {
      subjects.push_back({member.label(), member.process.pid, member.seat_number});
    }
  }
  if (inquiry.pids.empty()) {
    for (std::size_t at = 0; bystanders_ != nullptr && at < bystanders_->members().size(); ++at) {
      if (const Member& member = bystanders_->members()[at]; member.alive) {
        subjects.push_back({member.label(), member.process.pid});
      }
    }
    subjects.insert(subjects.end(), {{"supervisor", ::getpid()}, {"keeper", keeper_}});
    return subjects;
  }
  std::vector<link::Subject> chosen;
  for (const pid_t pid : inquiry.pids) {
    if (const auto found = std::ranges::find(subjects, pid, &link::Subject::pid);
        found != subjects.end()) {
      chosen.emplace_back(*found).is_doomed = pid == inquiry.pids.front();
    }
  }
  return chosen;
}

void Inquiries::advance(const Crew& crew, double now) {
  if (examination_ && now > deadline_) {
    ::kill(examination_->pid(), SIGKILL);
    close_first();
  }
  while (!examination_ && !waiting_.empty()) {
    try {
      examination_.emplace(subjects_of(waiting_.front(), crew), crew.shared_board());
      deadline_ = now + waiting_.front().most_seconds;
    } catch (const Failure&) {
      close_first();  // out of memory or processes, most likely: recovery matters more
    }
  }
}

void Inquiries::on_exit(pid_t pid) {
  if (examination_ && examination_->pid() == pid) {
    close_first();
  }
}

void Inquiries::close_all() {
  while (!waiting_.empty()) {
    close_first();
  }
}

void Inquiries::close_first() {
  const Value stacks = examination_ ? examination_->findings() : Value::list();
  examination_.reset();
  const Inquiry inquiry = std::move(waiting_.front());
  waiting_.pop_front();
  inquiry.then(stacks);
}

}  // namespace stoker::supervisor
