#pragma once

#include <future>
#include <map>

#include "supervisor/loop/commit.hpp"
#include "supervisor/loop/process_plan.hpp"
#include "supervisor/nodes/node_messages.hpp"
#include "supervisor/output/log.hpp"

namespace stoker::supervisor {

// Asks a script's ranks for checkpoints, and completes each one that they have all written.
//
// The ranks use no collective for this. A request names a step that none of them has reached, and
// each saves at its first chance from that step on. If their loops give them different chances,
// their parts don't match, and a new request follows.
class ScriptSaves {
 public:
  ScriptSaves(const ProcessPlan& plan, const Log& log, double now);

  void begin_attempt(double now);
  // The ranks can save from their loop's first update until its end.
  void set_active(bool is_active) { is_active_ = is_active; }
  bool can_save() const { return is_active_; }

  // `stop_signal` is 0 unless the run stops after this save.
  void ask(int stop_signal);
  bool is_asking() const {
    return (is_active_ && (wants_request_ || awaits_request_)) || !commits_.empty();
  }
  std::optional<command::SaveScript> take_request(double now);

  void add(const event::ScriptPart& part, double now);
  // What the ranks have saved as they exited counts only if the script has completed.
  void commit_last();
  // Returns the checkpoints that have got their names. It waits that long for those under way.
  std::vector<ipc::CheckpointSaved> take_saved(double patience_seconds);

  // Returns why the latest save has failed, or "" if it has not.
  const std::string& failure() const { return failure_; }

 private:
  struct Transaction {
    std::uint64_t request = 0;
    double start_time = 0;
    std::map<unsigned, Value> manifests;  // by rank
  };
  using Key = std::pair<std::uint64_t, std::string>;  // a step, and the transaction's name

  void commit(const Key& key, const Transaction& transaction);
  void fail(std::uint64_t step, const std::string& why);

  const ProcessPlan* plan_;
  const Log* log_;
  checkpoint::Store store_;
  std::map<Key, Transaction> open_;
  std::optional<std::pair<Key, Transaction>> last_;
  std::vector<std::pair<std::uint64_t, std::future<ipc::CheckpointSaved>>> commits_;
  bool is_active_ = false;
  bool wants_request_ = false;
  bool awaits_request_ = false;
  int stop_signal_ = 0;
  std::uint64_t request_ = 0;
  double save_time_;
  std::string failure_;
};

}  // namespace stoker::supervisor
