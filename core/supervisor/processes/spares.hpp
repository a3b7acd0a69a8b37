// A spare is a Python process that has done the imports of a rank or a loader, and waits to take
// its place. It is started as that process would be, but without its descriptors, which it gets
// over a socket with the rest of the launch. Python's side is stoker/_runtime/spare.py.
#pragma once

#include <cstdint>
#include <list>
#include <optional>
#include <string>
#include <vector>

#include "foundation/base/value.hpp"
#include "foundation/os/fd.hpp"
#include "foundation/os/limits.hpp"
#include "foundation/os/spawn.hpp"

namespace stoker::supervisor {

class Spares {
 public:
  // What a spare is to stand in for. It can take the place of any process of an equal kind.
  struct Kind {
    std::string name;  // such as "loader-1" for the loaders of rank 1
    unsigned rank = 0;
    unsigned threads = 0;
    Value settings{};  // for Python's side

    bool operator==(const Kind&) const = default;
  };
  struct Wanted {
    Kind kind;
    os::Launch launch;
  };
  struct Shown {
    pid_t pid;
    unsigned rank;
    bool is_ready;
  };

  Spares();
  Spares(const Spares&) = delete;
  Spares& operator=(const Spares&) = delete;
  ~Spares() { dismiss(); }

  // Returns the variable by which a process finds the log of imports, and its own name in it.
  std::pair<std::string, std::string> import_log(const std::string& name) const;

  // Gives the launch to a spare of its kind, or else spawns a new process.
  pid_t launch(const Kind& kind, os::Launch launch);
  // An early spare imports while the probe checks the config, and so before any `prepare`.
  void start(const Wanted& wanted, bool is_early);

  // From now on, advance() keeps up a spare for each of these. Without a number of spares, it does
  // so as far as memory allows.
  void keep(std::vector<Wanted> wanted, std::optional<std::uint64_t> number, unsigned at_once);
  // No further spare is started before then.
  void pause_until(double time) { next_time_ = time; }
  // Returns a notice for the user, or "".
  std::string advance(double now);
  void dismiss();

  std::vector<pid_t> pids() const;
  std::vector<Shown> shown() const;

 private:
  struct Spare {
    Kind kind;
    pid_t pid;
    os::Fd socket;
    std::size_t free_fds;
    bool is_ready = false;
  };

  void listen();
  const Wanted* next_wanted() const;
  bool has_room_for_another();

  std::list<Spare> spares_;
  std::vector<Wanted> wanted_;
  os::OomCounter oom_counter_;
  std::uint64_t first_oom_kills_ = oom_counter_.read();
  bool follows_memory_ = false;
  unsigned at_once_ = 1;
  unsigned failures_in_a_row_ = 0;
  double next_time_ = 0;
  os::Fd imports_;  // each process appends what it imports
};

}  // namespace stoker::supervisor
