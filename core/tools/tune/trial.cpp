#include "tools/tune/trial.hpp"

#include <algorithm>
#include <csignal>

#include "config/document.hpp"
#include "storage/journal/reader.hpp"

namespace stoker::tune {
namespace {

// A window of progress lasts half a second, or else one step. The first two include the warm-up.
constexpr unsigned windows = 6;

double median_of(std::vector<double> values) {
  std::ranges::sort(values);
  return (values[values.size() / 2] + values[(values.size() - 1) / 2]) / 2;
}

Measurement read_measurement(const os::Path& journal) {
  constexpr std::size_t compared_steps = 32;
  Measurement result;
  std::vector<Value> progress;
  journal::Reader reader(journal);
  while (const std::optional<Value> record = reader.next()) {
    const std::string& type = (*record)["type"].text();
    const Value& loss = type == "loss" ? (*record)["value"] : (*record)["values"]["train/loss"];
    if (type == "progress") {
      progress.push_back(*record);
    } else if (!loss.is_null() && result.losses.size() < compared_steps) {
      result.losses.push_back(loss.real());
    }
  }
  if (progress.size() < 2) {
    return {"it ends after its first step, which is too short to measure"};
  }
  std::vector<double> seconds;
  std::vector<double> waits;
  for (const Value& window : std::span(progress).subspan(progress.size() > 3 ? 2 : 1)) {
    seconds.push_back(window["step_seconds"].real());
    waits.push_back(window["data_wait"].real());
  }
  result.step_seconds = median_of(seconds);
  result.data_wait = median_of(waits);
  result.first_step_seconds =
      progress[0]["step_seconds"].real() * (1 - progress[0]["data_wait"].real());
  return result;
}

Measurement measure(supervisor::Context& context, launch::Prepared& prepared) {
  constexpr double recording_seconds = 60;
  const os::TemporaryFolder scratch("stoker-tune");
  context.heartbeat.leave_to_keeper(scratch.path());
  const journal::RunFolder folder(scratch.path());
  os::make_folders(folder.checkpoints());
  os::make_folders(folder.logs());
  os::replace_file(folder.config(), "");  // its owner counts as the run's owner
  launch::set_folder(prepared, folder);
  supervisor::ProcessPlan plan = launch::plan_processes(prepared);
  plan.most_progress_records = windows;
  supervisor::Recorder recorder(folder, journal::RunLock(folder), journal::Writer(folder.events()),
                                {});
  supervisor::Log log{&context.console, &context.secrets, &recorder};
  const supervisor::Outcome outcome =
      supervisor::Supervisor(context, plan, log, nullptr, {}).run().outcome;
  context.heartbeat.begin("reading a trial's journal", {launch::unconfigured_setup_seconds});
  recorder.finish([] {}, Value::table(), recording_seconds);
  if (outcome.signal != 0 || recorder.hurries()) {
    throw launch::Interrupted{outcome.signal != 0 ? outcome.signal : SIGINT};
  }
  const bool has_failed = outcome.state == supervisor::Outcome::State::failed;
  return has_failed ? Measurement{outcome.reason} : read_measurement(folder.events());
}

}  // namespace

Trial run_trial(supervisor::Context& context, const os::Path& file,
                const std::vector<std::string>& overrides) {
  config::Node document = launch::read_config(context, file, overrides);
  if (document.find("script") != nullptr) {
    throw bad_input(
        "a script chooses its own settings, so only a config with a [model] can be tuned");
  }
  for (const char* table : {"trackers", "mirror", "checkpoint", "slurm"}) {
    document.remove(table);
  }
  config::apply_overrides(document,
                          {"checkpoint={every_time=0, snapshot_share=0}", "runtime.max_restarts=0",
                           "train={sanity_check=false, max_time=0}"},
                          std::numeric_limits<int>::max());
  Trial trial{[&] {
                launch::ProbeSession session(context);
                return launch::prepare(session, std::move(document), {.starts_early = true});
              }(),
              {}};
  trial.measurement = measure(context, trial.prepared);
  return trial;
}

}  // namespace stoker::tune
