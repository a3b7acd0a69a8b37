#include "cli/commands/commands.hpp"
#include "foundation/base/json.hpp"
#include "foundation/printing/output.hpp"
#include "foundation/printing/table.hpp"
#include "launch/run/checkpoint_run.hpp"

namespace stoker::cli {

int eval_command(const Arguments& arguments, supervisor::Context& context) {
  launch::CheckpointRun command(
      {arguments.target, arguments.checkpoint, arguments.sets, arguments.overrides},
      STOKER_TASK_EVALUATE, context);
  const supervisor::RunEnd run_end = command.run();
  if (run_end.outcome.state != supervisor::Outcome::State::completed) {
    return run_end.exit_status();
  }
  Value result = run_end.result;
  result.set("checkpoint", command.choice().path().string());
  result.set("step", command.choice().step);
  std::vector<Row> rows{{"checkpoint", result["checkpoint"]}};
  for (const auto& [name, value] : run_end.result["metrics"].entries()) {
    rows.push_back({name, value});
  }
  context.console.finish();
  print(arguments.json ? to_json(result) + "\n" : as_columns(rows));
  return 0;
}

}  // namespace stoker::cli
