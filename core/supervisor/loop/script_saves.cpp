#include "supervisor/loop/script_saves.hpp"

#include <fmt/core.h>

#include "foundation/os/clock.hpp"

namespace stoker::supervisor {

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

std::optional<command::SaveScript> ScriptSaves::take_request(double now) {
  const double interval = plan_->script->checkpoint.every_seconds;
  const bool is_overdue =
      interval > 0 && now - save_time_ >= interval && is_active_ && !is_asking();
  if (!std::exchange(wants_request_, false) && !is_overdue) {
    return std::nullopt;
  }
  awaits_request_ = true;
  return command::SaveScript{++request_, stop_signal_};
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
  wants_request_ = wants_request_ || (is_awaited && std::ranges::any_of(open_, is_rival));
  Transaction& transaction = open_[key];
  transaction.request = std::max(transaction.request, part.request);
  transaction.start_time = os::steady_seconds() - part.seconds;
  transaction.manifests[part.rank] = part.manifest;
  if (transaction.manifests.size() < part.ranks) {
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
  const auto& [step, name] = key;
  const bool is_pinned = settings.keep_every_steps > 0 && step % settings.keep_every_steps == 0;
  commits_.emplace_back(step, supervisor::commit(*log_->recorder, store_,
                                                 {step, name, transaction.start_time,
                                                  transaction.manifests, is_pinned},
                                                 settings.keep_last));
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
  failure_ = fmt::format("saving step {} failed: {}", step, why);
  log_->warn(failure_);
}

}  // namespace stoker::supervisor
