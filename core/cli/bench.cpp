#include <fmt/core.h>

#include "base/json.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "cli/commands.hpp"
#include "cli/output.hpp"
#include "cli/preflight.hpp"

namespace stoker::cli {

int bench_command(const Arguments& arguments, supervisor::Surroundings& surroundings) {
  Prepared prepared = prepare(surroundings, arguments.target, arguments.overrides,
                              {.purpose = config::Purpose::data_only});
  // A figure from a second attempt would hide that the first one crashed.
  prepared.assignment.settings.runtime.max_restarts = 0;
  supervisor::Log log{&surroundings.console, &surroundings.secrets, nullptr};
  const supervisor::Ending ending =
      supervisor::Supervisor(surroundings, prepared.assignment, log, nullptr, {}).run();
  surroundings.pulse.begin("printing", {});
  const Value& result = ending.result;
  if (ending.outcome.state == supervisor::Outcome::State::failed) {
    surroundings.console.show(link::log_record("error", ending.outcome.reason));
  } else if (ending.outcome.state == supervisor::Outcome::State::completed) {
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
  return ending.exit_status();
}

}  // namespace stoker::cli
