#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "config/settings.hpp"
#include "link/board.hpp"
#include "link/launch.hpp"
#include "supervisor/watchdog.hpp"

namespace stoker::supervisor {

// What the supervisor is given to run.
struct Assignment {
  Value job;  // what each child gets
  config::Settings settings;
  std::uint64_t ring_slots = 1;
  os::Fd cache;
};

struct Member {
  std::string role;  // "rank" or "loader"
  unsigned number = 0;
  link::Launched process;
  os::Fd output;  // its stdout and stderr
  const link::Post* post = nullptr;
  bool alive = true;
  bool has_reported = false;  // its result or its failure, so that its exit is no news

  bool is_loader() const { return role == "loader"; }
  // "loader-0"
  std::string log_name() const { return role + "-" + std::to_string(number); }
};

// One attempt's processes, with their board and ring: the rank first, then its loaders.
class Group {
 public:
  Group(const Assignment& assignment, std::uint64_t attempt, bool restarted, int lock_fd);

  link::Board& board() const { return *board_; }
  std::vector<Member>& members() { return members_; }
  const std::vector<Member>& members() const { return members_; }

  // "loader 0 (pid 12), while reading sample 7 of data.train (plugin idx),"
  std::string describe(const Member& member, const link::Post& post) const;

  struct Hang {
    std::string verdict;
    bool in_loader = false;
  };
  std::optional<Hang> find_hang(double now);

  // "rank 0, loader 2"
  std::string names_of_living() const;

  // Those that are alive; the caller collects them.
  void kill() const;

 private:
  const config::Settings* settings_;
  link::SharedBoard board_;
  Watchdog watchdog_;
  std::vector<Member> members_;
};

}  // namespace stoker::supervisor
