#include "rank/loop/finite_guard.hpp"

#include <fmt/ranges.h>

#include <cmath>
#include <span>

#include "foundation/base/json.hpp"
#include "foundation/base/text.hpp"

namespace stoker::loop {
namespace {

double loss_in(const runtime::MetricSums& sums) { return sums.sum_of("loss").value_or(0); }

std::string first_samples(std::span<const std::uint64_t> indices) {
  constexpr std::size_t most_shown = 8;
  return fmt::format("{}{}", fmt::join(indices.first(std::min(indices.size(), most_shown)), ", "),
                     indices.size() > most_shown ? ", ... (all are in events.jsonl)" : "");
}

}  // namespace

std::vector<std::uint64_t> FiniteGuard::samples_of(const data::Work& work) const {
  std::vector<std::uint64_t> samples(work.rows);
  plan_->schedule.fill_indices(work, samples);
  quarantine_->mark(work.set, samples);
  std::erase_if(samples, [](std::uint64_t index) { return (index & data::quarantined_bit) != 0; });
  return samples;
}

std::string FiniteGuard::record(const data::Work& work, const runtime::BatchResult& result) {
  const plugin::SetInfo& info = plan_->sets[work.set];
  const unsigned ranks = plan_->settings.runtime.ranks;
  child_->record_for_all(Value::table({{"type", "nonfinite"},
                                       {"step", work.step},
                                       {"set", info.name},
                                       {"ranks", Value::list_of(result.non_finite_ranks)},
                                       {"samples", Value::list_of(samples_of(work))}}));
  const bool is_one_ranks = ranks > 1 && result.non_finite_ranks.size() == 1;
  const unsigned rank = is_one_ranks ? result.non_finite_ranks.front() : 0;
  const double loss = loss_in(result.sums);
  return fmt::format(
      "the {} at step {}{}, on the samples {} of {}",
      std::isfinite(loss) ? "gradient is not finite" : "loss is " + number_text(loss), work.step,
      is_one_ranks ? fmt::format(" on rank {}", rank) : "",
      first_samples(samples_of(is_one_ranks ? plan_->part_of(work, rank) : work)),
      info.sources().empty() ? "data." + info.name : join(info.sources(), " and "));
}

bool FiniteGuard::accept_step(const data::Work& work, const runtime::BatchResult& result) {
  if (result.skipping_ranks == 0) {
    state_->skipped_in_a_row = 0;
    return true;
  }
  const std::string what = record(work, result);
  const std::uint64_t allowed = plan_->settings.max_skipped_steps;
  if (allowed > 0 && result.skipping_ranks != plan_->settings.runtime.ranks) {
    throw failed(
        what + "; the update can't be skipped, since the model has not left it out on every rank");
  }
  if (++state_->skipped_in_a_row <= allowed) {
    child_->record_for_all(ipc::log_record("warning", what + "; the update is skipped"));
    return false;
  }
  const std::uint64_t last_update = work.step - state_->skipped_in_a_row;
  throw failed(fmt::format(
      "{}{}. If training has diverged, lower the learning rate{}; otherwise check those samples{}",
      what,
      allowed == 0 ? ""
                   : fmt::format(", after {} in a row (train.max_skipped_steps)",
                                 counted(allowed, "skipped update")),
      last_update == 0
          ? ""
          : fmt::format(", and remove any checkpoint of step {} or later", last_update),
      allowed == 0 ? R"(, or set train.on_nonfinite = "skip")" : ""));
}

void FiniteGuard::note_evaluation(const data::Work& work, const runtime::BatchResult& result) {
  LoopState::Set& set = state_->sets[work.set];
  const bool finite = std::isfinite(loss_in(result.sums));
  set.all_losses_bad = !finite && (set.samples == 0 || set.all_losses_bad);
  if (!finite && std::isfinite(loss_in(set.sums))) {
    child_->record_for_all(
        ipc::log_record("warning", fmt::format("{}, so {}/loss is not finite either",
                                               record(work, result), plan_->sets[work.set].name)));
  }
}

void FiniteGuard::throw_if_never_finite() const {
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

}  // namespace stoker::loop
