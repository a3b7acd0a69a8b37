#pragma once

#include <memory>
#include <optional>
#include <string>

#include "ipc/board.hpp"
#include "ipc/launch.hpp"
#include "supervisor/policy/lifecycle.hpp"

namespace stoker::supervisor {

// What is known of something that went wrong.
struct Incident {
  std::string kind;            // "crash", "hang", "kill", "memory", "exit", "error", "mismatch"
  Fault fault;                 // its failure's text is the diagnosis
  std::string sample_fault{};  // why the fault's sample can't be read, if there is one
  std::string activities{};    // what every process was doing
  Value stacks{};
};

// What is known only of a script's processes.
struct ScriptProcess {
  pid_t parent = 0;
  std::string name{};
  std::unique_ptr<ipc::ProcessStatus> own_status{};  // if it has no place on the board
  std::uint64_t progress = 0;
  double progress_time = 0;
  bool waits_for_device = false;
  bool was_signalled = false;
};

// A rank, a loader or a tracker; or any process of a script.
struct ChildProcess {
  static constexpr std::size_t not_on_board = SIZE_MAX;

  std::string role;
  unsigned number = 0;
  std::size_t status_index = 0;
  unsigned rank = 0;      // for a loader, the rank that it serves
  std::string of_rank{};  // " of rank 1" for a loader, if there are several ranks
  std::string on_host{};  // " on HOST", if there are several nodes
  ipc::ProcessStatus* status = nullptr;
  ipc::Launched process{};
  os::Fd output{};  // its stdout and stderr
  std::string last_output{};
  std::string withheld_output{};  // held back, since it may be the start of a secret
  std::string unstored_output{};  // a line that has not ended
  double start_time = 0;

  bool alive = true;
  bool has_reported = false;  // it has sent its result or failure, so its exit is expected
  int stopped_by = 0;

  // These are set from when the process is blamed until it exits.
  std::optional<Incident> incident{};
  std::optional<double> kill_time{};

  std::string title{};  // replaces the role and the number in messages
  ScriptProcess of_script{};

  bool is_loader() const { return role == "loader"; }
  // Returns a name like "loader-0".
  std::string log_name() const { return role + "-" + std::to_string(number); }
  // Returns a name like "loader 0".
  std::string label() const {
    return (title.empty() ? role + " " + std::to_string(number) : title) + of_rank;
  }
  // Returns a name like "loader 0 (pid 12)".
  std::string who() const {
    return label() + " (pid " + std::to_string(process.pid) + on_host + ")";
  }
};

}  // namespace stoker::supervisor
