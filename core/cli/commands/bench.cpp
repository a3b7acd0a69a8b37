#include <fmt/core.h>

#include "cli/commands/commands.hpp"
#include "foundation/base/json.hpp"
#include "foundation/base/text.hpp"
#include "foundation/base/units.hpp"
#include "foundation/printing/output.hpp"
#include "launch/preflight/preflight.hpp"

namespace stoker::cli {

int bench_command(const Arguments& arguments, supervisor::Context& context) {
  launch::Prepared prepared = launch::prepare(context, arguments.target, arguments.overrides,
                                              {.purpose = config::Purpose::data_only});
  // A figure from a second attempt would hide that the first one crashed.
  prepared.settings.runtime.max_restarts = 0;
  supervisor::Log log{&context.console, &context.secrets, nullptr};
  const supervisor::RunEnd run_end =
      supervisor::Supervisor(context, launch::plan_processes(prepared), log, nullptr, {}).run();
  context.heartbeat.begin("printing", {});
  const Value& result = run_end.result;
  if (run_end.outcome.state == supervisor::Outcome::State::failed) {
    context.console.show(ipc::log_record("error", run_end.outcome.reason));
  } else if (run_end.outcome.state == supervisor::Outcome::State::completed) {
    print(arguments.json
              ? to_json(result) + "\n"
              : fmt::format("samples_per_s  {:.0f}\nbytes_per_s    {:.0f} ({}/s)\nover {} in {}, "
                            "in batches of up to {}, with {}, to the {}\n",
                            result["samples_per_s"].real(), result["bytes_per_s"].real(),
                            rough_size(static_cast<std::uint64_t>(result["bytes_per_s"].real())),
                            counted(result["epochs"].count(), "epoch"),
                            rough_duration(result["seconds"].real()), result["batch_size"].count(),
                            counted(result["workers"].count(), "loader"),
                            result["device"] == Value("cpu")
                                ? "CPU"
                                : result["device"].text() + " device"));
  }
  return run_end.exit_status();
}

}  // namespace stoker::cli
