// The sanity check evaluates one batch of each evaluation set before step 1. Hooks and the journal
// see none of it.
#include <fmt/core.h>

#include "rank/loop/trainer.hpp"

namespace stoker::loop {

bool Trainer::checks_sanity() const {
  return plan_.settings.sanity_check && !recovery_.skips_sanity_check && state_.cursor.step == 0 &&
         plan_.sets.size() > 1;
}

data::Cursor Trainer::sanity_cursor(std::size_t set) const {
  return plan_.schedule.evaluation_only(0, 0, {plan_.sets[set].name});
}

bool Trainer::check_sanity() {
  if (!checks_sanity()) {
    return true;
  }
  const auto checksum = [this] {
    rank_->enter(ipc::Phase::saving);
    collective::World& world = rank_->world();
    return world.finish(world.begin_exchange(model_->model_checksum()));
  };
  const std::vector<std::string> before = checksum();
  const auto early_finish = rank_->services().early_finish;
  rank_->services().plugin_log.set_muted(true);
  for (std::size_t set = data::training_set + 1; set < plan_.sets.size(); ++set) {
    try_evaluation(set);
    batches_.start_from(set + 1 < plan_.sets.size() ? sanity_cursor(set + 1) : state_.cursor);
  }
  rank_->services().plugin_log.set_muted(false);
  rank_->services().early_finish = early_finish;
  if (checksum() == before) {
    return true;
  }
  rank_->child().record_for_all(ipc::log_record(
      "info",
      "evaluating changes the model's state, so the model is built again after the sanity check; "
      "train.sanity_check = false saves that time"));
  return false;
}

void Trainer::try_evaluation(std::size_t set) {
  const data::Work work = plan_.schedule.next(sanity_cursor(set)).value();
  const runtime::Vote agreed = batches_.take(work);
  if (agreed.stop_signal != 0) {
    return;
  }
  if (agreed.next.failure) {
    fail_together(agreed.next);
  }
  try {
    batches_.try_out(work, [&](const data::BatchView& view, runtime::BatchReport& report) {
      const stoker_clock clock = present_clock();
      if (agreed.next.rows > 0) {
        model_->evaluate(batch_of(work, view, agreed.next, clock), report);
      }
    });
  } catch (const plugin::PluginFailure& failure) {
    throw plugin::PluginFailure(
        failure.kind(),
        fmt::format(
            "{}\nThis is the sanity check, which tries one batch of data.{} before step 1. Only "
            "if the model needs some training first, set train.sanity_check = false.",
            failure.what(), plan_.sets[set].name),
        failure.table(), failure.option());
  }
}

}  // namespace stoker::loop
