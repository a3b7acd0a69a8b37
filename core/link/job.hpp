// All that a child is told at its start.
#pragma once

#include <string>
#include <vector>

#include "base/packing.hpp"
#include "link/recovery.hpp"

namespace stoker::link {

// What a rank is started for. Only `eval` and `predict` set the members after the first.
struct Task {
  int kind = 0;                       // a stoker_task
  std::uint64_t step = 0;             // of the checkpoint to use
  std::vector<std::string> sets{};    // the names of the sets to go through
  std::vector<std::string> spools{};  // for each rank, the file that takes its predictions

  STOKER_MEMBERS(kind, step, sets, spools)
};

// What checkpoints record about the run, so that a resume can be compared with it.
struct RunIdentity {
  Value fixed{};       // the settings that a resume may not change
  Value data{};        // each set's contents and fingerprint
  Value tables{};      // each plugin's settings
  Value conditions{};  // what exactness depends on

  STOKER_MEMBERS(fixed, data, tables, conditions)
};

// Where one process stands in the run.
struct ProcessPlace {
  std::uint64_t attempt = 0;
  bool restarted = false;
  Recovery recovery{};
  std::size_t seat = 0;
  unsigned rank = 0;  // a loader has that of the rank which it serves
  unsigned local_rank = 0;
  unsigned local_ranks = 0;  // 0 outside the ranks and loaders
  std::string address{};     // at which other ranks reach this node

  STOKER_MEMBERS(attempt, restarted, recovery, seat, rank, local_rank, local_ranks, address)
};

struct Job {
  Value config{};
  Value libraries{};  // each plugin's file
  Value in_python{};  // the plugins that need the interpreter, as a table's keys
  Value secrets{};    // by name, for marking them in state
  Value prepared{};   // each table's result of `prepare`

  // The probe has found these.
  Value sets{};
  Value cache{};
  Value hazards{};  // by table, the samples that have crashed or hung the probe
  bool may_pack = false;

  Task task{};
  bool continues = false;  // from a checkpoint
  bool online = false;     // the probe may contact the trackers' servers
  bool debug = false;
  std::string folder{};  // "" if nothing is stored
  std::string checkpoints{};
  RunIdentity identity{};
  ProcessPlace place{};

  // These are for trackers: the contents of run.json, and this command's first record.
  Value run{};
  std::uint64_t first_seq = 0;

  Value audited{};      // the kinds of plugin that `stoker plugins test` watches
  Value conformance{};  // if it is set, the ranks run the tests of `stoker doctor`

  STOKER_MEMBERS(config, libraries, in_python, secrets, prepared, sets, cache, hazards, may_pack,
                 task, continues, online, debug, folder, checkpoints, identity, place, run,
                 first_seq, audited, conformance)
};

}  // namespace stoker::link
