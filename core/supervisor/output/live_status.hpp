#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>

#include "supervisor/output/recorder.hpp"
#include "supervisor/processes/process_set.hpp"

namespace stoker::supervisor {

// How far a run has come, over all of its attempts.
struct RunProgress {
  std::uint64_t attempt = 0;
  std::uint64_t step = 0;
  std::uint64_t epoch = 0;
  std::uint64_t total_steps = 0;
  std::uint64_t restarts = 0;
  std::uint64_t replaced_loaders = 0;
  std::uint64_t snapshot_step = 0;                 // 0 if there is none, or a checkpoint is as new
  std::optional<std::uint64_t> checkpoint_step{};  // of the newest checkpoint
};

// Lists the living children. If `keeper` is given, the keeper and the supervisor come first.
Value processes_of(const ProcessSet& children, pid_t keeper = 0);
void list_spares(const Spares& spares, Value& processes);

// Keeps what `stoker status` reads up to date, a few times a second.
class LiveStatus {
 public:
  // With a null `recorder`, nothing is published.
  LiveStatus(Recorder* recorder, pid_t keeper, const ProcessSet* trackers)
      : recorder_(recorder), keeper_(keeper), trackers_(trackers) {}

  // Makes the next update due at once.
  void expire() { next_time_ = 0; }

  // Marks the ranks as gone for good.
  void close() {
    is_closed_ = true;
    expire();
  }
  bool is_due(double now) const { return recorder_ != nullptr && now >= next_time_; }
  void update(const RunProgress& progress, const Value& training_processes, bool stopping,
              const std::string& stall, double now);

 private:
  Recorder* recorder_;
  pid_t keeper_;
  const ProcessSet* trackers_;  // may be null
  bool is_closed_ = false;
  double next_time_ = 0;
  Value published_;
};

}  // namespace stoker::supervisor
