#pragma once

#include <deque>
#include <functional>
#include <optional>

#include "link/examination.hpp"
#include "supervisor/crew.hpp"

namespace stoker::supervisor {

// Runs one examination at a time, since a thread can have only one tracer.
class Inquiries {
 public:
  struct Inquiry {
    // The first is about to be ended. Empty for every process, the keeper and the supervisor too.
    std::vector<pid_t> pids;
    double most_seconds;
    // Gets what was found in time, which may be nothing.
    std::function<void(const Value& stacks)> then;
  };

  explicit Inquiries(pid_t keeper) : keeper_(keeper) {}

  // Those of another crew, for when every process is examined.
  void set_bystanders(const Crew* crew) { bystanders_ = crew; }

  void open(Inquiry inquiry) { waiting_.push_back(std::move(inquiry)); }

  // Starts the next, or gives up on one that takes too long.
  void advance(const Crew& crew, double now);
  void on_exit(pid_t pid);
  std::optional<pid_t> examiner() const {
    return examination_ ? std::optional(examination_->pid()) : std::nullopt;
  }
  // When the crew's end has killed the examiner.
  void close_all();

 private:
  std::vector<link::Subject> subjects_of(const Inquiry& inquiry, const Crew& crew) const;
  void close_first();

  pid_t keeper_;
  const Crew* bystanders_ = nullptr;
  std::deque<Inquiry> waiting_;  // the first is under way if there is an examination
  std::optional<link::Examination> examination_;
  double deadline_ = 0;
};

}  // namespace stoker::supervisor
