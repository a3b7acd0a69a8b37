// One node's part of a run: its ranks and loaders. It decides nothing. It obeys the first node's
// supervisor, and tells it what happens, in the same tables whether or not a network lies between.
//
//   orders: start {attempt, restarted, recovery}, end, stop {signal}, hear {signal},
//           save {signal}, saved {step}, log_stacks {signal}, decided {has_failed}, condemn
//           {trouble, reason}, replace {loader}, met {rank, ...}, accuse {rank, kind, verdict},
//           explain_lateness {what}, stacks {id}, readings {step, values}, pace
//           {fewest_collectives, fewest_own}
//   events: view, trouble {trouble, sample_fault, dossier}, late {dossier}, stacks {id, text},
//           folder_hangs {verdict}, ended; and the ranks' meet, progress, checkpoint, finished
//           and changed_by_sanity_check
#pragma once

#include <poll.h>

#include <functional>
#include <map>
#include <optional>
#include <vector>

#include "supervisor/group.hpp"
#include "supervisor/investigator.hpp"
#include "supervisor/surroundings.hpp"
#include "supervisor/trackers.hpp"

namespace stoker::supervisor {

class Node {
 public:
  using Tell = std::function<void(const Value& event)>;

  // `trackers` may be null. They get their own exits and pauses, and outlive a group's end.
  Node(Surroundings& surroundings, const Assignment& assignment, Log& log, Trackers* trackers,
       Tell tell);

  double now() const { return clock_.now(); }

  // Returns when a child, a signal or one of `others` has news, or after a moment.
  void wait_for_events(std::vector<pollfd> others, bool others_have_unread);
  // Takes messages and exits, and watches.
  void attend();
  // It is in orders.cpp.
  void obey(const Value& order);

 private:
  void start(const Value& order);
  void end();
  void pass_on_stop(int signal);
  void release_handlers(std::uint64_t saved_step);
  void accuse(const Value& order);
  void record_readings(const Value& order);

  void tell(Value event);
  void tell_trouble(const Incident& incident, const Value& dossier);
  void tell_view();
  void handle_exit(const os::Exit& exit);
  void read_from(Member& member, bool to_the_end);
  void handle_message(Member& member, const Value& message);
  void watch();

  Surroundings* surroundings_;
  const Assignment* assignment_;
  Log* log_;
  Trackers* trackers_;
  Tell tell_;
  os::RunningClock clock_;
  os::Fd verdicts_;
  std::optional<Group> group_;
  std::optional<Investigator> investigator_;
  bool looks_for_stalls_ = true;
  double next_view_time_ = 0;
  std::map<unsigned, std::uint64_t> told_collectives_;  // by rank
  std::map<int, std::uint64_t> awaited_saves_;          // by signal, the step at which it asked
};

}  // namespace stoker::supervisor
