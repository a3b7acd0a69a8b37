#pragma once

#include <deque>
#include <span>
#include <vector>

#include "link/handover.hpp"
#include "supervisor/assignment.hpp"
#include "supervisor/crew.hpp"

namespace stoker::supervisor {

// One attempt's processes on one node, with their board and rings: the ranks first, then their
// loaders. Both are numbered over all nodes.
class Group : public Crew {
 public:
  struct Setting {
    std::uint64_t attempt = 0;
    bool restarted = false;
    int lock_fd = -1;
    int verdicts_fd = -1;
    pid_t keeper = 0;
    link::Recovery recovery;
  };

  Group(const Assignment& assignment, Setting setting, double now);

  std::span<Member> ranks() { return std::span(members()).first(own_.count); }
  // Null if it is another node's.
  Member* rank(std::uint64_t number);
  // Whether its rank has told it to exit.
  bool is_dismissed(const Member& loader) { return ring_of(loader).handover.is_closed(); }

  // In place of one that has exited, whose batch is then made again. False if it is another node's.
  bool replace_loader(std::uint64_t number, double now);

  std::string whereabouts(const link::Post& post) const override;
  bool trains() const override { return true; }

 private:
  struct Ring {
    explicit Ring(std::uint64_t slots);

    std::vector<os::Fd> memory;
    link::Handover handover;
  };

  Ring& ring_of(const Member& member) { return rings_.at(member.rank - own_.first); }
  void enrol(const std::string& role, std::uint64_t number, std::uint64_t rank);
  void launch(Member& member, bool restarted, double now);

  const Assignment* assignment_;
  Setting setting_;
  Share own_;
  std::deque<Ring> rings_;
};

}  // namespace stoker::supervisor
