#include "supervisor/loop/script_saves.hpp"

#include <fmt/core.h>

#include "foundation/base/version.hpp"
#include "foundation/os/clock.hpp"

namespace stoker::supervisor {
namespace {

// Lists rank 0's files, and those of other ranks that differ from them. The rest are removed.
Value merge_files(const os::Path& draft, const std::map<unsigned, Value>& by_rank) {
  const Value& first = by_rank.at(0);
  Value files = Value::table();
  for (const auto& [rank, own] : by_rank) {
    for (const auto& [name, file] : own.entries()) {
      if (rank > 0 && first[name.substr(0, name.find('.')) + ".safetensors"] == file) {
        os::remove_tree(draft / name);
      } else {
        files.set(name, file);
      }
    }
  }
  return files;
}

void remove_superseded(const checkpoint::Store& store, std::uint64_t keep_last) {
  const std::vector<std::uint64_t> steps = store.steps();
  for (std::size_t at = 0; at + keep_last < steps.size(); ++at) {
    if (const auto manifest = store.manifest(steps[at]);
        manifest && !(*manifest)["pinned"].boolean()) {
      store.remove(steps[at]);
    }
  }
}

}  // namespace

ScriptSaves::ScriptSaves(const ProcessPlan& plan, const Log& log, double now)
    : plan_(&plan), log_(&log), store_(plan.job.checkpoints), save_time_(now) {}

void ScriptSaves::begin_attempt(double now) {
  open_.clear();
  last_.reset();
  is_active_ = wants_request_ = awaits_request_ = false;
  save_time_ = now;
}

void ScriptSaves::ask(int stop_signal) {
  stop_signal_ = std::max(stop_signal_, stop_signal);
  wants_request_ = is_active_;
  failure_.clear();
}

std::optional<command::SaveScript> ScriptSaves::take_request(std::uint64_t step, double now) {
  const double interval = plan_->script->checkpoint.every_seconds;
  const bool is_overdue =
      interval > 0 && now - save_time_ >= interval && is_active_ && !is_asking();
  if (!std::exchange(wants_request_, false) && !is_overdue) {
    return std::nullopt;
  }
  awaits_request_ = true;
  // A single node knows its ranks' steps to the microsecond.
  constexpr double latency_seconds = 0.2;
  const double lead_seconds =
      latency_seconds * (plan_->placement.nodes > 1 ? misses_ + 1 : misses_);
  return command::SaveScript{++request_, static_cast<std::uint64_t>(lead_seconds / step_seconds_),
                             plan_->placement.nodes > 1 ? std::optional(step) : std::nullopt,
                             stop_signal_};
}

void ScriptSaves::add(const event::ScriptPart& part, double now) {
  const bool is_awaited = awaits_request_ && part.request == request_;
  if (!part.error.empty()) {
    save_time_ = now;
    awaits_request_ = awaits_request_ && !is_awaited;
    fail(part.step, fmt::format("on rank {}, {}", part.rank, part.error));
    return;
  }
  const Key key(part.step, part.transaction);
  const auto is_rival = [&](const auto& other) {
    return other.first != key && other.second.request == request_;
  };
  if (is_awaited && !wants_request_ && std::ranges::any_of(open_, is_rival)) {
    wants_request_ = true;
    ++misses_;
  }
  Transaction& transaction = open_[key];
  transaction.request = std::max(transaction.request, part.request);
  transaction.start_time = os::steady_seconds() - part.seconds;
  transaction.files[part.rank] = part.files;
  if (transaction.files.size() < part.ranks) {
    return;
  }
  save_time_ = now;
  awaits_request_ = awaits_request_ && transaction.request != request_;
  if (part.is_last) {
    last_.emplace(key, transaction);
  } else {
    commit(key, transaction);
  }
  std::erase_if(open_, [&](const auto& each) { return each.first.first < key.first; });
  open_.erase(key);
}

void ScriptSaves::commit_last() {
  if (const auto last = std::exchange(last_, std::nullopt)) {
    commit(last->first, last->second);
  }
}

void ScriptSaves::commit(const Key& key, const Transaction& transaction) {
  const config::CheckpointSettings& settings = plan_->script->checkpoint;
  // A restart gives the code after a finished call of stoker.epochs the state at that call's end.
  const bool is_pinned =
      key.second.ends_with("-end") ||
      (settings.keep_every_steps > 0 && key.first % settings.keep_every_steps == 0);
  const Value manifest =
      Value::table({{"stoker", version()},
                    {"metrics", Value::table()},
                    {"pinned", is_pinned},
                    {"conditions", Value::table({{"ranks", transaction.files.size()}})},
                    {"journal_seq", log_->recorder->last_seq()}});
  auto task = std::make_shared<std::packaged_task<ipc::CheckpointSaved()>>(
      [store = store_, keep_last = settings.keep_last, key, transaction, manifest] {
        checkpoint::Snapshot snapshot{key.first, key.second, manifest, {}, {}};
        snapshot.manifest.set("files", merge_files(store.draft_of(snapshot), transaction.files));
        store.commit(snapshot, [] {});
        remove_superseded(store, keep_last);
        return ipc::CheckpointSaved{os::unix_seconds(), key.first,
                                    os::steady_seconds() - transaction.start_time};
      });
  commits_.emplace_back(key.first, task->get_future());
  log_->recorder->after_sync([task] { (*task)(); });
}

std::vector<ipc::CheckpointSaved> ScriptSaves::take_saved(double patience_seconds) {
  std::vector<ipc::CheckpointSaved> saved;
  const std::chrono::duration<double> patience(patience_seconds);
  for (; !commits_.empty() && commits_[0].second.wait_for(patience) == std::future_status::ready;
       commits_.erase(commits_.begin())) {
    try {
      saved.push_back(commits_[0].second.get());
      failure_.clear();
    } catch (const std::exception& thrown) {
      fail(commits_[0].first, as_failure(thrown).what());
    }
  }
  return saved;
}

void ScriptSaves::fail(std::uint64_t step, const std::string& why) {
  failure_ =
      fmt::format("saving step {} failed, and earlier checkpoints are untouched: {}", step, why);
  log_->warn(failure_);
}

}  // namespace stoker::supervisor
