#pragma once

#include <future>
#include <map>

#include "storage/checkpoint/store.hpp"
#include "supervisor/output/recorder.hpp"

namespace stoker::supervisor {

// The files of a checkpoint that the supervisor completes: a script's, or a snapshot's.
struct StagedCheckpoint {
  std::uint64_t step = 0;
  std::string transaction;
  double start_time = 0;
  std::map<unsigned, Value> manifests{};  // by rank
  bool is_pinned = false;
};

// Gives the checkpoint its name on the recorder's thread, once the journal is on disk. With
// `keep_last`, it then removes the checkpoints that this one supersedes.
std::future<ipc::CheckpointSaved> commit(Recorder& recorder, const checkpoint::Store& store,
                                         StagedCheckpoint staged,
                                         std::optional<std::uint64_t> keep_last);

}  // namespace stoker::supervisor
