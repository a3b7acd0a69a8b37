#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "journal/run_folder.hpp"
#include "journal/writer.hpp"
#include "link/channel.hpp"
#include "os/work_queue.hpp"

namespace stoker::supervisor {

// Does all of the supervisor's writing to the run's folder, on a thread, so that a stalled file
// system stops neither the watchdog nor Ctrl-C.
class Recorder {
 public:
  Recorder(journal::RunFolder folder, journal::RunLock lock, journal::Writer writer);

  int lock_fd() const;

  // Gathered until commit(), so that the thread wakes once for many.
  void record(std::uint64_t attempt, const Value& body);
  void commit();

  // Answers {"type": "synced", "seq"} once all so far is on disk.
  void sync_for(std::shared_ptr<link::Channel> asker);
  void append_output(const std::string& process, std::string output);
  void publish(Value status);

  // While this holds, the caller takes nothing more from the children, which holds them up in turn.
  bool is_full() const;
  std::optional<Failure> failure() const { return queue_.failure(); }

  // Runs `tidy`, syncs the journal and writes run.json, each even if the one before failed.
  // False if that takes longer than `timeout_seconds`.
  bool finish(std::function<void()> tidy, Value summary, double timeout_seconds);

 private:
  struct Files;

  std::uint64_t last_seq_;
  std::shared_ptr<Files> files_;
  std::string gathered_;
  os::WorkQueue queue_{"stoker-journal"};
};

}  // namespace stoker::supervisor
