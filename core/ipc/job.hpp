// A job is all that a child process is told at its start.
#pragma once

#include <string>
#include <vector>

#include "foundation/base/packing.hpp"
#include "ipc/recovery.hpp"

namespace stoker::ipc {

// A task is what a rank or the probe is started for. cli/roles/child.cpp runs each task.
namespace task {

struct Train {};

// Serves `stoker eval`, or `stoker predict` if there are spools.
struct Evaluate {
  std::uint64_t step;               // the step of the checkpoint to use
  std::vector<std::string> sets;    // the names of the sets to go through
  std::vector<std::string> spools;  // for each rank, the file that takes its predictions

  STOKER_MEMBERS(step, sets, spools)
};

struct Export {
  std::uint64_t step;
  std::string folder;

  STOKER_MEMBERS(step, folder)
};

struct BenchData {};

struct CheckHardware {
  bool has_nccl;
};

// Trains, while the plugin tester watches the model and the hooks.
struct TestTraining {};

struct TestSet {
  std::size_t set;
  bool is_second;  // A second process only reads each sample once, for comparison.
};

struct TestTracker {
  std::size_t tracker;
  std::vector<std::string> path_options;
  std::string scratch;
  bool online;

  STOKER_MEMBERS(tracker, path_options, scratch, online)
};

}  // namespace task

using Task =
    std::variant<task::Train, task::Evaluate, task::Export, task::BenchData, task::CheckHardware,
                 task::TestTraining, task::TestSet, task::TestTracker>;

// What checkpoints record about the run, so that a resume can be compared with it.
struct RunIdentity {
  Value fixed{};       // the settings that a resume may not change
  Value data{};        // each set's contents and fingerprint
  Value tables{};      // each plugin's settings
  Value conditions{};  // what exactness depends on

  STOKER_MEMBERS(fixed, data, tables, conditions)
};

// Identifies one process within the run.
struct ProcessPlace {
  std::uint64_t attempt = 0;
  bool restarted = false;
  Recovery recovery{};
  std::size_t status_index = 0;
  unsigned rank = 0;  // for a loader, the rank that it serves
  unsigned local_rank = 0;
  unsigned local_ranks = 0;  // 0 outside the ranks and loaders
  std::string address{};     // where other ranks reach this node
  std::uint64_t most_snapshot_bytes = 0;

  STOKER_MEMBERS(attempt, restarted, recovery, status_index, rank, local_rank, local_ranks, address,
                 most_snapshot_bytes)
};

struct Job {
  Value config{};
  Value libraries{};          // each plugin's file
  Value in_python{};          // the plugins that need the interpreter, as a table's keys
  std::string interpreter{};  // for the helpers of native trackers; it may not exist
  Value secrets{};            // by name, for marking them in state
  Value prepared{};           // each table's result of `prepare`

  // These members hold what the probe has found.
  Value sets{};
  Value cache{};
  Value hazards{};            // by table, the samples that have crashed or hung the probe
  bool takes_packed = false;  // as the model says

  Task task{};
  int purpose = 0;         // the stoker_task that plugins see
  bool continues = false;  // the run continues from a checkpoint
  bool fetches_clone = false;
  bool online = false;  // the probe may contact the trackers' servers
  bool debug = false;
  bool keeps_text = false;  // false in runs that 1.0.0 began, whose batches have no text
  std::string folder{};     // "" if nothing is stored
  std::string checkpoints{};
  RunIdentity identity{};
  ProcessPlace place{};

  // These are for trackers: the contents of run.json, and this command's first record.
  Value run{};
  std::uint64_t first_seq = 0;

  STOKER_MEMBERS(config, libraries, in_python, interpreter, secrets, prepared, sets, cache, hazards,
                 takes_packed, task, purpose, continues, fetches_clone, online, debug, keeps_text,
                 folder, checkpoints, identity, place, run, first_seq)
};

}  // namespace stoker::ipc
