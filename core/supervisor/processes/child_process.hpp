#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "ipc/board.hpp"
#include "ipc/launch.hpp"
#include "supervisor/policy/lifecycle.hpp"

namespace stoker::supervisor {

// What is known of something that went wrong.
struct Incident {
  std::string kind;            // "crash", "hang", "kill", "memory", "exit", "error", "mismatch"
  Fault fault;                 // whose text is the verdict
  std::string sample_fault{};  // why its sample can't be read, if it has one
  std::string activities{};    // what every process was doing
  Value stacks{};
};

// A rank, a loader or a tracker.
struct ChildProcess {
  std::string role;
  unsigned number = 0;
  std::size_t status_index = 0;
  unsigned rank = 0;      // a loader's is the one that it serves
  std::string of_rank{};  // " of rank 1", where that needs saying
  std::string on_host{};  // likewise
  ipc::ProcessStatus* status = nullptr;
  ipc::Launched process{};
  os::Fd output{};  // its stdout and stderr
  std::string last_output{};
  std::string withheld_output{};  // it may be the start of a secret
  double start_time = 0;

  bool alive = true;
  bool has_reported = false;  // its result or its failure, so that its exit is no news
  int stopped_by = 0;

  // From when it is found to be at fault until its exit.
  std::optional<Incident> incident{};
  std::optional<double> kill_time{};

  bool is_loader() const { return role == "loader"; }
  // "loader-0"
  std::string log_name() const { return role + "-" + std::to_string(number); }
  // "loader 0"
  std::string label() const { return role + " " + std::to_string(number) + of_rank; }
  // "loader 0 (pid 12)"
  std::string who() const {
    return label() + " (pid " + std::to_string(process.pid) + on_host + ")";
  }
};

}  // namespace stoker::supervisor
