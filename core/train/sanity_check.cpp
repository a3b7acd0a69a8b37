// The trial of one batch of each evaluation set before step 1. Hooks and the journal see none of
// it.
#include <fmt/core.h>

#include "train/trainer.hpp"

namespace stoker::train {

bool Trainer::checks_sanity() const {
  return plan_.settings.sanity_check && !recovery_.skips_sanity_check &&
         plan_.task == STOKER_TASK_TRAIN && state_.cursor.step == 0 && plan_.sets.size() > 1;
}

data::Cursor Trainer::sanity_cursor(std::size_t set) const {
  data::Cursor cursor = plan_.schedule.start();
  cursor.finishing = true;
  cursor.evaluations[set].done_at_step = 1;
  return cursor;
}

bool Trainer::check_sanity() {
  if (!checks_sanity()) {
    return true;
  }
  const auto checksum = [this] {
    services_.post->enter(link::Phase::saving);
    return world_.share(learner_->model_checksum(world_.rank() == 0));
  };
  const std::string before = checksum();
  const auto early_finish = services_.early_finish;
  services_.logbook.set_muted(true);
  for (std::size_t set = data::training_set + 1; set < plan_.sets.size(); ++set) {
    try_evaluation(set);
    supply_.start_from(set + 1 < plan_.sets.size() ? sanity_cursor(set + 1) : state_.cursor);
  }
  services_.logbook.set_muted(false);
  services_.early_finish = early_finish;
  if (checksum() == before) {
    return true;
  }
  child_->record_for_all(link::log_record(
      "info",
      "evaluating changes the model's state, so the model is built again after the sanity check; "
      "train.sanity_check = false saves that time"));
  return false;
}

void Trainer::try_evaluation(std::size_t set) {
  const data::Work work = plan_.schedule.next(sanity_cursor(set)).value();
  propose(work);
  const Offer offer = count();
  if (offer.stop_signal != 0) {
    return;
  }
  if (offer.failure) {
    fail_together(offer);
  }
  const stoker_clock clock = present_clock();
  const stoker_batch batch = batch_of(work, *proposed_, offer, clock);
  services_.post->enter(link::Phase::evaluating);
  BatchReport& report = reports_.begin();
  supply_.begin_use();
  try {
    if (offer.rows > 0) {
      learner_->evaluate(batch, report);
    }
  } catch (const plugin::PluginFailure& failure) {
    throw plugin::PluginFailure(
        failure.kind(),
        fmt::format(
            "{}\nThis is the sanity check, which tries one batch of data.{} before step 1. If "
            "the model can be evaluated only after some training, set train.sanity_check = false.",
            failure.what(), plan_.sets[set].name),
        failure.table(), failure.option());
  }
  report.end();
  supply_.end_use();
  reports_.read();
}

}  // namespace stoker::train
