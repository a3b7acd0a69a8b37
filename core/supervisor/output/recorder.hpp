#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "foundation/os/work_queue.hpp"
#include "ipc/channel.hpp"
#include "storage/journal/mailbox.hpp"
#include "storage/journal/run_folder.hpp"
#include "storage/journal/writer.hpp"
#include "supervisor/policy/restart_check.hpp"

namespace stoker::supervisor {

// Does all of the supervisor's work in the run's folder, on a thread, so that a stalled file
// system stops neither the watchdog nor Ctrl-C.
class Recorder {
 public:
  Recorder(journal::RunFolder folder, journal::RunLock lock, journal::Writer writer,
           RestartCheck restart_check);

  int lock_fd() const;
  const journal::RunFolder& folder() const;

  // Records are buffered until commit(), so that the thread wakes once for many of them.
  void record(std::uint64_t attempt, const Value& body);
  void commit();

  // Runs the job on the recorder's thread, once all records so far are on disk.
  void after_sync(std::function<void()> job);
  // Syncs the journal about once a second, and returns how much of it is on disk.
  std::uint64_t keep_synced(double now);
  std::uint64_t last_seq() const { return last_seq_; }

  // Returns the latest metrics of each set, by name.
  const Value& metrics() const { return metrics_; }
  void recall_metrics(const Value& metrics);

  // Returns the versions that a script has reported last, or null.
  const Value& python_versions() const { return python_versions_; }
  const Value& hyperparameters() const { return hyperparameters_; }

  void store_new_code();

  RestartCheck& restart_check() { return restart_check_; }
  // Updates run.json with what the check has found, so that no kill can lose it.
  void store_restart_check();

  // Appends to the process's log, and returns the offset at which the output will stand there.
  std::uint64_t append_output(const std::string& process, std::string output);
  void write_incident(std::string name, std::string text);
  void publish(Value status);

  // Returns the requests found so far, and checks the mailbox again a few times a second.
  std::vector<journal::Request> take_requests(double now);
  void answer(journal::Request request, Value reply);

  // Returns a number that identifies the thread's current job, or nothing if the thread is idle.
  std::optional<std::uint64_t> job_under_way() const;
  // Makes finish() wait only a moment.
  void hurry() { hurries_ = true; }
  bool hurries() const { return hurries_; }

  // While the queue is full, the caller reads nothing more from the children, which blocks them.
  bool is_full() const;
  std::optional<Failure> failure() const { return queue_.failure(); }

  // Runs `tidy`, syncs the journal and writes run.json, each even if an earlier step failed.
  // Returns false if that takes longer than `timeout_seconds`.
  bool finish(std::function<void()> tidy, Value summary, double timeout_seconds);

 private:
  struct Files;

  void amend_summary(std::function<void(Value&)> change);

  std::uint64_t last_seq_;
  std::shared_ptr<Files> files_;
  std::string gathered_;
  RestartCheck restart_check_;
  std::map<std::string, std::uint64_t> log_bytes_;  // by process
  Value metrics_ = Value::table();
  Value python_versions_;
  Value hyperparameters_;
  bool has_checkpoint_ = false;
  double next_look_time_ = 0;
  double next_sync_time_ = 0;
  std::uint64_t last_synced_seq_ = 0;
  bool hurries_ = false;
  os::WorkQueue queue_{"stoker-journal"};
};

}  // namespace stoker::supervisor
