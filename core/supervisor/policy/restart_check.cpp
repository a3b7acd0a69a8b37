#include "supervisor/policy/restart_check.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <limits>

#include "foundation/base/json.hpp"
#include "foundation/base/text.hpp"
#include "ipc/channel.hpp"
#include "storage/journal/reader.hpp"

namespace stoker::supervisor {
namespace {

bool shows_progress(const std::string& type) {
  return type == "progress" || type == "checkpoint" || type == "incident";
}

// Records of later steps may precede the manifest's journal_seq, since a thread does the saving.
bool begins_before_checkpoint(journal::Reader& reader, const Value& manifest) {
  const std::optional<Value> first = reader.next("progress");
  return first && (*first)["seq"].count() <= manifest["journal_seq"].count_or(0) &&
         (*first)["step"].count() <= manifest["step"].count_or(0);
}

}  // namespace

void RestartCheck::recall(const Value& status) {
  redone_steps_ = std::max(redone_steps_, status["redone_steps"].count_or(0));
  if (status.has("inexact_step")) {
    inexact_step_ = status["inexact_step"].count();
  }
}

void RestartCheck::recall_journal(const os::Path& journal, const Value& manifest) {
  // Only the end is read, so that a long run resumes as fast as a short one.
  journal::Reader reader(journal);
  std::uint64_t window = 65536;
  for (; window < reader.file_bytes(); window *= 2) {
    reader.skip_to_last(window);
    if (begins_before_checkpoint(reader, manifest)) {
      break;
    }
  }
  reader.skip_to_last(window);
  while (const std::optional<Value> record = reader.next()) {
    const std::string& type = (*record)["type"].text();
    const std::uint64_t step = (*record)["step"].count_or(0);
    const std::optional<Loss> loss = loss_in(*record);
    if (loss && step > manifest["step"].count_or(0)) {
      remember(*loss);
    } else if (type == "restart_check" && !(*record)["exact"].boolean()) {
      inexact_step_ = inexact_step_.value_or(step);
      forget_after(step);
    }
    if (loss || shows_progress(type)) {
      advance_to(step);
    }
  }
}

std::optional<RestartCheck::Loss> RestartCheck::loss_in(const Value& record) {
  constexpr double single_step = -1;
  const std::string& type = record["type"].text();
  if (type == "loss") {
    return Loss{{record["step"].count(), single_step}, record["value"].real()};
  }
  // A plugin's own scalars have no set.
  if (type != "metrics" || !record.has("set") || !record["values"].has("train/loss")) {
    return std::nullopt;
  }
  return Loss{{record["step"].count(), record.has("weight") ? record["weight"].real() : 0},
              record["values"]["train/loss"].real()};
}

std::vector<Value> RestartCheck::observe(const Value& record) {
  const std::string& type = record["type"].text();
  if (const std::optional<Loss> loss = loss_in(record)) {
    advance_to(loss->key.first);
    std::vector<Value> records = compare(*loss);
    remember(*loss);
    return records;
  }
  const std::uint64_t step = record["step"].count_or(0);
  if (shows_progress(type)) {
    advance_to(step);
  }
  if (type == "checkpoint") {
    note_checkpoint(step);
  } else if (type == "start") {
    return end_attempt(0);
  } else if (type == "incident") {
    follows_incident_ = true;
  } else if (type == "resume") {
    is_unknown_ = false;
    is_script_ = true;
    conditions_.is_nondeterministic = record["is_nondeterministic"].boolean();
    return begin_comparison(step);
  } else if (type == "rewind") {
    return begin_comparison(step);
  }
  return {};
}

std::vector<Value> RestartCheck::begin_comparison(std::uint64_t step) {
  redone_until_ = step;
  redo_until_ = furthest_step_;
  const bool is_restart = std::exchange(follows_incident_, false);
  if (!losses_.empty() && losses_.rbegin()->first.first > step) {
    comparison_ = {step, losses_.rbegin()->first.first};
    return {};
  }
  // All losses that are compared from now on come from the present code and settings.
  conditions_.changes.clear();
  if (!is_restart || step == 0) {
    return {};
  }
  return {ipc::log_record(
      "info",
      fmt::format("the restart from step {} can't be checked, since no later step had finished",
                  step))};
}

std::vector<Value> RestartCheck::end_attempt(std::uint64_t step) {
  advance_to(step);
  redo_until_ = 0;
  losses_since_checkpoint_ = 0;
  latest_extra_loss_.reset();
  return conclude();
}

void RestartCheck::advance_to(std::uint64_t step) {
  furthest_step_ = std::max(furthest_step_, step);
  if (const std::uint64_t until = std::min(step, redo_until_); until > redone_until_) {
    redone_steps_ += until - std::exchange(redone_until_, until);
  }
}

// Beyond a limit only the latest loss is kept, to bound memory. Any difference will show in it too.
void RestartCheck::remember(const Loss& loss) {
  constexpr std::uint64_t most_after_checkpoint = 1024;
  const bool is_new = losses_.insert_or_assign(loss.key, loss.value).second;
  if (++losses_since_checkpoint_ > most_after_checkpoint && is_new) {
    if (const std::optional<Key> before = std::exchange(latest_extra_loss_, loss.key)) {
      losses_.erase(*before);
    }
  }
}

void RestartCheck::forget_after(std::uint64_t step) {
  losses_.erase(losses_.upper_bound({step, std::numeric_limits<double>::infinity()}),
                losses_.end());
}

// The losses since the previous checkpoint stay, in case the newest checkpoint is damaged.
void RestartCheck::note_checkpoint(std::uint64_t step) {
  const std::uint64_t before = std::min(std::exchange(checkpoint_step_, step), step);
  losses_.erase(losses_.begin(), losses_.lower_bound({before, 0}));
  losses_since_checkpoint_ = 0;
  latest_extra_loss_.reset();
}

std::vector<Value> RestartCheck::compare(const Loss& loss) {
  if (!comparison_) {
    return {};
  }
  const std::uint64_t step = loss.key.first;
  if (const auto known = losses_.find(loss.key); known != losses_.end()) {
    if (known->second != loss.value) {
      return report_difference(loss, known->second);
    }
    comparison_->last_equal_step = step;
    ++comparison_->equal_losses;
  }
  return step >= comparison_->last_known_step ? conclude() : std::vector<Value>();
}

std::vector<Value> RestartCheck::conclude() {
  const std::optional<Comparison> done = std::exchange(comparison_, std::nullopt);
  if (!done || done->equal_losses == 0) {
    return {};
  }
  conditions_.changes.clear();
  return {Value::table({{"type", "restart_check"},
                        {"exact", true},
                        {"rewind_step", done->rewind_step},
                        {"step", done->last_equal_step},
                        {"equal_losses", done->equal_losses}}),
          ipc::log_record("info", fmt::format("the restart from step {} is exact: the losses up to "
                                              "step {} are the same as before",
                                              done->rewind_step, done->last_equal_step))};
}

std::vector<Value> RestartCheck::report_difference(const Loss& loss, double before) {
  const Comparison done = *std::exchange(comparison_, std::nullopt);
  const std::uint64_t step = loss.key.first;
  const bool is_first = !inexact_step_;
  inexact_step_ = inexact_step_.value_or(step);
  forget_after(step);
  std::vector<Value> records{Value::table({{"type", "restart_check"},
                                           {"exact", false},
                                           {"rewind_step", done.rewind_step},
                                           {"step", step},
                                           {"equal_losses", done.equal_losses},
                                           {"loss", loss.value},
                                           {"earlier_loss", before}})};
  const auto say = [&](std::string_view level, std::string_view cause) {
    records.push_back(ipc::log_record(
        level,
        fmt::format("the restart from step {} is not exact: the loss at step {} was {}, and is now "
                    "{}. {}",
                    done.rewind_step, step, number_text(before), number_text(loss.value), cause)));
  };
  if (const std::vector<std::string> changes = std::exchange(conditions_.changes, {});
      !changes.empty()) {
    say("warning",
        fmt::format("The likely cause is what this resume has changed: {}", join(changes, ", ")));
  } else if (!conditions_.is_nondeterministic) {
    say("warning",
        "Likely causes are state that no checkpoint holds, as in a global or a class's variable "
        "(register it with stoker.register_state); random numbers that are seeded by the clock or "
        "the system; data that has changed; and threads that add in varying order");
    records.back().set("alert", "inexact");
  } else if (is_first) {
    say("info",
        fmt::format(
            "Small differences are usual on a GPU, and training goes on; for exact restarts, {}",
            is_script_ ? "call torch.use_deterministic_algorithms(True)"
                       : "set runtime.deterministic = true"));
  }
  return records;
}

void RestartCheck::describe_in(Value& status) const {
  status.set("exact", is_unknown_ ? Value() : Value(!inexact_step_));
  status.set("redone_steps", redone_steps_);
  if (inexact_step_) {
    status.set("inexact_step", *inexact_step_);
  }
}

}  // namespace stoker::supervisor
