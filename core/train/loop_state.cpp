#include "train/loop_state.hpp"

namespace stoker::train {

LoopState::LoopState(const data::Plan& plan)
    : cursor(plan.schedule.start()), tallies(plan.sets.size()) {}

Value LoopState::to_value(const data::Plan& plan, const Value& checksums) const {
  Value stored = Value::table({{"cursor", plan.schedule.to_value(cursor)},
                               {"latest_metrics", latest_metrics},
                               {"closed_epochs", closed_epochs},
                               {"skipped_in_a_row", skipped_in_a_row}});
  for (std::size_t set = 0; set < tallies.size(); ++set) {
    stored.slot("tallies").set(plan.sets[set].name, tallies[set].to_value());
  }
  if (cursor.finishing) {
    stored.set("finished_early", Value::table({{"table", early_finish.table},
                                               {"reason", early_finish.reason},
                                               {"settings", checksums[early_finish.table]}}));
  }
  return stored;
}

LoopState LoopState::from_value(const Value& stored, const data::Plan& plan,
                                const Value& checksums) {
  LoopState state(plan);
  state.cursor = plan.schedule.from_value(stored["cursor"]);
  state.closed_epochs = stored["closed_epochs"].count();
  state.skipped_in_a_row = stored["skipped_in_a_row"].count();
  for (std::size_t set = 0; set < plan.sets.size(); ++set) {
    const std::string& name = plan.sets[set].name;
    state.tallies[set] = Tally::from_value(stored["tallies"][name]);
    if (stored["latest_metrics"].has(name)) {
      state.latest_metrics.set(name, stored["latest_metrics"][name]);
    }
  }
  const Value& finished = stored["finished_early"];
  if (!finished.is_null() && finished["settings"] == checksums[finished["table"].text()]) {
    state.cursor.finishing = true;
    state.early_finish = {finished["table"].text(), finished["reason"].text()};
  }
  return state;
}

}  // namespace stoker::train
