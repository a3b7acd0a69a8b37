#include "base/json.hpp"
#include "cli/application.hpp"
#include "cli/commands.hpp"
#include "cli/output.hpp"
#include "cli/table.hpp"

namespace stoker::cli {

int eval_command(const Arguments& arguments, supervisor::Surroundings& surroundings) {
  Application application(arguments, STOKER_TASK_EVALUATE, surroundings);
  const supervisor::Ending ending = application.run();
  if (ending.outcome.state != supervisor::Outcome::State::completed) {
    return ending.exit_status();
  }
  Value result = ending.result;
  result.set("checkpoint", application.choice().path().string());
  result.set("step", application.choice().step);
  std::vector<Row> rows{{"checkpoint", result["checkpoint"]}};
  for (const auto& [name, value] : ending.result["metrics"].entries()) {
    rows.push_back({name, value});
  }
  surroundings.console.finish();
  print(arguments.json ? to_json(result) + "\n" : as_columns(rows));
  return 0;
}

}  // namespace stoker::cli
