#pragma once

#include <map>

#include "ipc/messages.hpp"

namespace stoker::supervisor {

// Tells rank 0 when the other ranks have written their parts of a checkpoint. The ranks' own
// collectives can't do this, since the parts are written in the background while training goes on.
class CheckpointParts {
 public:
  // Both overloads return the answer for rank 0 as soon as there is one.
  std::optional<ipc::PartsDone> add(const ipc::PartWritten& part) {
    // A rank's parts come in order, and none counts after its first error.
    if (ipc::PartWritten& latest = by_rank_[part.rank]; latest.error.empty()) {
      latest = {part.rank, std::max(latest.transaction, part.transaction), part.error};
    }
    for (const auto& [name, file] : part.files.entries()) {
      files_[part.transaction].set(name, file);
    }
    return answer();
  }

  std::optional<ipc::PartsDone> add(const ipc::AwaitParts& request) {
    awaited_ = request;
    return answer();
  }

 private:
  std::optional<ipc::PartsDone> answer() {
    if (!awaited_) {
      return std::nullopt;
    }
    ipc::PartsDone done;
    for (const unsigned rank : awaited_->ranks) {
      if (const ipc::PartWritten& latest = by_rank_[rank];
          latest.transaction < awaited_->transaction) {
        if (latest.error.empty()) {
          return std::nullopt;
        }
        done.error = latest.error;
      }
    }
    done.files = files_[awaited_->transaction];
    files_.erase(awaited_->transaction);
    awaited_.reset();
    return done;
  }

  std::map<unsigned, ipc::PartWritten> by_rank_;
  std::map<std::uint64_t, Value> files_;  // by transaction
  std::optional<ipc::AwaitParts> awaited_;
};

}  // namespace stoker::supervisor
