#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "link/handover.hpp"
#include "supervisor/member.hpp"

namespace stoker::supervisor {

// One attempt's processes, with their board and ring: the rank first, then its loaders.
class Group {
 public:
  struct Setting {
    std::uint64_t attempt = 0;
    bool restarted = false;
    int lock_fd = -1;
    int verdicts_fd = -1;
    pid_t keeper = 0;
  };

  Group(const Assignment& assignment, Setting setting, double now);

  const link::SharedBoard& shared_board() const { return board_; }
  link::Board& board() const { return *board_; }
  std::vector<Member>& members() { return members_; }
  const std::vector<Member>& members() const { return members_; }
  Member& rank() { return members_.front(); }

  // Null unless it is a living member's.
  Member* find(pid_t pid);

  // Whether the rank has told its loaders to exit.
  bool is_dismissed() const { return handover_.is_closed(); }

  // In place of one that has exited, whose batch is then made again.
  void replace_loader(unsigned number, double now);

  // With its helpers. The caller collects it.
  static void kill(const Member& member);
  static void kill_helpers_of(const Member& member);

  // "reading sample 7 of /data/x in data.train (plugin idx)"
  std::string activity(const link::Post& post) const;

  // The same without the phase; it starts with a space.
  std::string whereabouts(const link::Post& post) const;

 private:
  void start(Member& member, bool restarted, double now);

  const Assignment* assignment_;
  Setting setting_;
  link::SharedBoard board_;
  std::vector<os::Fd> ring_;
  link::Handover handover_;
  std::vector<Member> members_;
};

}  // namespace stoker::supervisor
