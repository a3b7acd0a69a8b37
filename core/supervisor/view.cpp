#include "supervisor/view.hpp"

namespace stoker::supervisor {

Value View::to_value() const {
  Value value = Value::table({{"suspect", static_cast<int>(suspect)},
                              {"is_shutting_down", is_shutting_down},
                              {"quiet_seconds", quiet_seconds},
                              {"knows_step", knows_step},
                              {"step", step},
                              {"epoch", epoch},
                              {"has_stepped", has_stepped},
                              {"processes", processes},
                              {"scene", scene},
                              {"fewest_own_collectives", fewest_own_collectives}});
  for (const link::History& history : histories) {
    value.slot("histories").push(history.to_value());
  }
  return value;
}

View View::from_value(const Value& value) {
  View view{static_cast<Suspect>(value["suspect"].integer()),
            value["is_shutting_down"].boolean(),
            value["quiet_seconds"].real(),
            value["knows_step"].boolean(),
            value["step"].count(),
            value["epoch"].count(),
            value["has_stepped"].boolean(),
            value["processes"],
            value["scene"].text()};
  for (const Value& history : value["histories"].items()) {
    view.histories.push_back(link::History::from_value(history));
  }
  view.fewest_own_collectives = value["fewest_own_collectives"].count();
  return view;
}

}  // namespace stoker::supervisor
