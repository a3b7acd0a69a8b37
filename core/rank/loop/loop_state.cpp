#include "rank/loop/loop_state.hpp"

namespace stoker::loop {

LoopState::LoopState(const data::Plan& plan)
    : cursor(plan.schedule.start()), sets(plan.sets.size()) {}

Value LoopState::final_metrics() const {
  Value metrics = Value::table();
  // Training metrics are used only if there is no evaluation set.
  for (std::size_t set = sets.size() > 1 ? 1 : 0; set < sets.size(); ++set) {
    for (const auto& [name, value] : sets[set].latest.entries()) {
      metrics.set(name, value);
    }
  }
  return metrics;
}

bool LoopState::start_evaluations_over() {
  bool was_under_way = false;
  for (std::size_t number = 0; number < sets.size(); ++number) {
    data::Cursor::Evaluation& so_far = cursor.evaluations[number];
    was_under_way = was_under_way || so_far.position > 0;
    sets[number].shown = std::max(sets[number].shown, so_far.position);
    so_far.position = so_far.dry_batches = 0;
  }
  return was_under_way;
}

Value LoopState::to_value(const data::Plan& plan, const Value& tables) const {
  Value stored = Value::table({{"cursor", plan.schedule.to_value(cursor)},
                               {"is_step_open", is_step_open},
                               {"closed_epochs", closed_epochs},
                               {"skipped_in_a_row", skipped_in_a_row}});
  for (std::size_t number = 0; number < sets.size(); ++number) {
    const Set& set = sets[number];
    stored.slot("sets").set(plan.sets[number].name,
                            Value::table({{"tally", set.sums.to_value()},
                                          {"all_losses_bad", set.all_losses_bad},
                                          {"samples", set.samples},
                                          {"latest", set.latest},
                                          {"shown", set.shown}}));
  }
  if (early_finish) {
    stored.set("finished_early", Value::table({{"table", early_finish->table},
                                               {"reason", early_finish->reason},
                                               {"step", early_finish->step},
                                               {"settings", tables[early_finish->table]}}));
  }
  return stored;
}

LoopState LoopState::from_value(const Value& stored, const data::Plan& plan, const Value& tables) {
  LoopState state(plan);
  state.cursor = plan.schedule.from_value(stored["cursor"]);
  state.closed_epochs = stored["closed_epochs"].count();
  state.is_step_open = stored["is_step_open"] == Value(true);
  state.skipped_in_a_row = stored["skipped_in_a_row"].count();
  for (std::size_t number = 0; number < plan.sets.size(); ++number) {
    const Value& set = stored["sets"][plan.sets[number].name];
    state.sets[number] = {runtime::MetricSums::from_value(set["tally"]),
                          set["all_losses_bad"] == Value(true), set["samples"].count_or(0),
                          set["latest"], set["shown"].count_or(0)};
  }
  const Value& finished = stored["finished_early"];
  const std::string table = finished["table"].text_or("");
  if (!finished.is_null() && tables.has(table) &&
      changed_keys(finished["settings"], tables[table]).empty()) {
    state.early_finish = {finished["table"].text(), finished["reason"].text(),
                          finished["step"].count()};
    state.cursor.finishing = state.cursor.step >= state.early_finish->step;
  }
  return state;
}

}  // namespace stoker::loop
