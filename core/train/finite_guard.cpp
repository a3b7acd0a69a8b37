#include "train/finite_guard.hpp"

#include <fmt/core.h>

#include <cmath>
#include <span>

#include "base/json.hpp"
#include "base/text.hpp"

namespace stoker::train {
namespace {

double loss_in(const Tally& tally) { return tally.sum_of("loss").value_or(0); }

std::string first_samples(std::span<const std::uint64_t> indices) {
  constexpr std::size_t most_shown = 8;
  std::vector<std::string> shown;
  for (const std::uint64_t index : indices.first(std::min(indices.size(), most_shown))) {
    shown.push_back(std::to_string(index));
  }
  return join(shown, ", ") + (indices.size() > most_shown ? ", ... (all are in events.jsonl)" : "");
}

}  // namespace

std::string FiniteGuard::record(std::size_t set, const stoker_batch& batch, double loss) {
  const std::span<const std::uint64_t> samples(batch.indices, batch.rows);
  const plugin::SetInfo& info = plan_->sets[set];
  child_->record(Value::table({{"type", "nonfinite"},
                               {"step", batch.clock->step},
                               {"set", info.name},
                               {"samples", Value::list_of(samples)}}));
  return fmt::format(
      "the {} at step {}, on the samples {} of {}",
      std::isfinite(loss) ? "gradient is not finite" : "loss is " + number_text(loss),
      batch.clock->step, first_samples(samples),
      info.sources().empty() ? "data." + info.name : join(info.sources(), " and "));
}

bool FiniteGuard::accept_step(const stoker_batch& batch, const BatchReport& report) {
  if (report.gradient_finite && std::isfinite(loss_in(report.tally))) {
    state_->skipped_in_a_row = 0;
    return true;
  }
  const std::string what = record(data::training_set, batch, loss_in(report.tally));
  const std::uint64_t allowed = plan_->settings.max_skipped_steps;
  if (++state_->skipped_in_a_row <= allowed) {
    child_->record(link::log_record("warning", what + "; the update is skipped"));
    return false;
  }
  throw failed(
      fmt::format("{}{}. If training has diverged, remove any checkpoint of step {} or later, and "
                  "resume with a lower learning rate; "
                  "otherwise check those samples{}",
                  what,
                  allowed == 0 ? ""
                               : fmt::format(", after {} in a row (train.max_skipped_steps)",
                                             counted(allowed, "skipped update")),
                  batch.clock->step - state_->skipped_in_a_row,
                  allowed == 0 ? R"(, or set train.on_nonfinite = "skip")" : ""));
}

void FiniteGuard::note_evaluation(const data::Work& work, const stoker_batch& batch,
                                  const BatchReport& report) {
  LoopState::Set& set = state_->sets[work.set];
  const bool finite = std::isfinite(loss_in(report.tally));
  set.all_losses_bad = !finite && (set.samples == 0 || set.all_losses_bad);
  if (!finite && std::isfinite(loss_in(set.tally))) {
    child_->record(link::log_record(
        "warning", fmt::format("{}, so {}/loss is not finite either",
                               record(work.set, batch, loss_in(report.tally)), batch.set->name)));
  }
}

void FiniteGuard::throw_if_useless() const {
  for (std::size_t set = 0; set < state_->sets.size(); ++set) {
    if (state_->sets[set].all_losses_bad) {
      throw failed(
          fmt::format("the final weights give no finite loss on any batch of data.{}; lower the "
                      "learning rate or, if the fault is that set's, "
                      "resume with data.{}=false",
                      plan_->sets[set].name, plan_->sets[set].name));
    }
  }
}

}  // namespace stoker::train
