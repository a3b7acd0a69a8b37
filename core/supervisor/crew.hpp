#pragma once

#include <poll.h>

#include <functional>
#include <string>
#include <vector>

#include "config/settings.hpp"
#include "supervisor/log.hpp"
#include "supervisor/member.hpp"

namespace stoker::supervisor {

// Processes that share a board: a node's ranks with their loaders, or the trackers.
class Crew {
 public:
  Crew(const Crew&) = delete;
  Crew& operator=(const Crew&) = delete;
  virtual ~Crew() = default;

  const link::SharedBoard& shared_board() const { return board_; }
  link::Board& board() const { return *board_; }
  std::vector<Member>& members() { return members_; }
  const std::vector<Member>& members() const { return members_; }

  // Null unless it is a living member's.
  Member* find(pid_t pid);

  // Returns whether something has been read already, so that a poll would not wake for it.
  bool add_descriptors(std::vector<pollfd>& wanted) const;

  // Passes on what it has printed, and hands its messages, without secrets, to `handle`.
  static void read_from(Member& member, const Log& log, bool to_the_end,
                        const std::function<void(const link::ChildMessage&)>& handle);

  // With its helpers. The caller collects it.
  static void kill(const Member& member);
  static void kill_helpers_of(const Member& member);

  // "reading sample 7 of /data/x in data.train (plugin idx)"
  std::string activity(const link::Post& post) const;
  // The same without the phase; it starts with a space.
  virtual std::string whereabouts(const link::Post& post) const = 0;
  // If so, its members wait for each other and for the run's folder.
  virtual bool trains() const = 0;

 protected:
  explicit Crew(std::size_t seats) : board_(seats) {}

  // `launch` needs only what differs from role to role.
  void start(Member& member, link::ChildLaunch launch, link::Job job, double now);

 private:
  link::SharedBoard board_;
  std::vector<Member> members_;
};

}  // namespace stoker::supervisor
