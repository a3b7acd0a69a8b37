#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "link/handover.hpp"
#include "supervisor/crew.hpp"

namespace stoker::supervisor {

// One attempt's processes, with their board and ring: the rank first, then its loaders.
class Group : public Crew {
 public:
  struct Setting {
    std::uint64_t attempt = 0;
    bool restarted = false;
    int lock_fd = -1;
    int verdicts_fd = -1;
    pid_t keeper = 0;
  };

  Group(const Assignment& assignment, Setting setting, double now);

  Member& rank() { return members().front(); }

  // Whether the rank has told its loaders to exit.
  bool is_dismissed() const { return handover_.is_closed(); }

  // In place of one that has exited, whose batch is then made again.
  void replace_loader(unsigned number, double now);

  std::string whereabouts(const link::Post& post) const override;
  bool trains() const override { return true; }

 private:
  void launch(Member& member, bool restarted, double now);

  const Assignment* assignment_;
  Setting setting_;

  std::vector<os::Fd> ring_;
  link::Handover handover_;
};

}  // namespace stoker::supervisor
