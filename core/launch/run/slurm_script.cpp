#include "launch/run/slurm_script.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <cmath>
#include <csignal>
#include <cstring>

#include "config/settings.hpp"
#include "foundation/base/checksum.hpp"
#include "foundation/base/text.hpp"
#include "foundation/base/units.hpp"
#include "foundation/os/install.hpp"
#include "foundation/os/spawn.hpp"
#include "foundation/printing/output.hpp"
#include "supervisor/cluster/launcher.hpp"

namespace stoker::launch {
namespace {

// sbatch reads these lines itself, with quotes and backslashes much as a shell has them.
std::string directive(const std::string& option) {
  if (option.find_first_of(std::string_view("\n\r\0", 3)) != std::string::npos) {
    throw bad_input(
        fmt::format("a batch script can't hold the line break in '{}'; remove it", option));
  }
  const std::size_t value_start = option.find('=') + 1;
  if (option.find_first_of(" \t\"'\\#", value_start) == std::string::npos || value_start == 0) {
    return "#SBATCH " + option + "\n";
  }
  std::string quoted;
  for (const char letter : option.substr(value_start)) {
    quoted += letter == '"' || letter == '\\' ? std::string{'\\', letter} : std::string{letter};
  }
  return fmt::format("#SBATCH {}\"{}\"\n", option.substr(0, value_start), quoted);
}

std::uint64_t whole_seconds(double seconds) {
  return static_cast<std::uint64_t>(std::ceil(seconds));
}

std::uint64_t warning_seconds(const config::Config& config) {
  constexpr double requeueing_seconds = 30;
  constexpr std::uint64_t longest = 65535;
  // Slurm looks at the time only now and then, and sends the signal up to this much sooner.
  constexpr double early_seconds = 60;
  double flush_seconds = 0;
  for (const config::TrackerSettings& tracker : config::trackers_of(config.values())) {
    flush_seconds = std::max(flush_seconds, tracker.flush_seconds);
  }
  const Value& given = config.value("slurm.warning");
  const double seconds = given.is_null() ? config.value("runtime.stop_grace").real() +
                                               flush_seconds + requeueing_seconds
                                         : given.real();
  if (const Value& limit = config.value("slurm.time");
      !limit.is_null() && limit.real() <= seconds + early_seconds) {
    throw bad_input(fmt::format(
        "{}: slurm.time = {} may leave no time to train, since the run is stopped {} before it, or "
        "up to a minute sooner; raise it, or lower slurm.warning",
        config.place_of("slurm", "time"), exact_duration(limit.real()), exact_duration(seconds)));
  }
  return std::min(whole_seconds(seconds), longest);
}

std::string resource_directives(const config::Config& config) {
  std::string text = directive(fmt::format("--nodes={}", config.value("slurm.nodes").count())) +
                     directive("--ntasks-per-node=1");
  for (const auto& [key, option] : {std::pair("slurm.cpus_per_node", "cpus-per-task"),
                                    {"slurm.gpus_per_node", "gpus-per-node"},
                                    {"slurm.partition", "partition"},
                                    {"slurm.account", "account"}}) {
    if (const Value& value = config.value(key); !value.is_null()) {
      text += directive(
          fmt::format("--{}={}", option,
                      value.is(Value::Type::text) ? value.text() : std::to_string(value.count())));
    }
  }
  if (const Value& bytes = config.value("slurm.memory"); !bytes.is_null()) {
    constexpr std::uint64_t mebibyte = 1U << 20U;
    text += directive(fmt::format("--mem={}M", (bytes.count() + mebibyte - 1) / mebibyte));
  }
  if (const Value& limit = config.value("slurm.time"); !limit.is_null()) {
    const std::uint64_t seconds = whole_seconds(limit.real());
    text += directive(
        fmt::format("--time={}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60));
  }
  return text;
}

std::string users_directives(const config::Config& config) {
  std::string text;
  for (const Value& option : config.value("slurm.options").items()) {
    if (!option.text().starts_with('-')) {
      throw bad_input(fmt::format(
          R"({}: each of slurm.options is one of sbatch's, as "--qos=long", and not "{}")",
          config.place_of("slurm", "options"), option.text()));
    }
    text += directive(option.text());
  }
  return text;
}

}  // namespace

std::string config_copy_name(const std::string& toml) {
  return "config-" + checksum(toml) + ".toml";
}

void refuse_written_secrets(const config::Config& config) {
  config::Problems problems;
  for (const config::Setting& setting : config.settings()) {
    if (!setting.value.is_null() && setting.variable.empty() &&
        (setting.option.secret || !setting.credentials().empty())) {
      problems.add(
          setting.origin.place,
          fmt::format(
              R"({} holds a secret, which would have to be stored for a later process; put it into an environment variable, and write "${{NAME}}")",
              setting.key()));
    }
  }
  problems.throw_if_any();
}

std::string submit_script(const os::Path& own_folder, const std::string& script) {
  constexpr double patience_seconds = 300;
  const os::Path draft = own_folder / "next-job.sh";
  os::replace_file(draft, script);
  // The job inherits our environment, and its srun would take another job's variables for options.
  std::vector<std::string> command{"env"};
  for (char** entry = environ; *entry != nullptr; ++entry) {
    if (const std::string name(*entry, std::strcspn(*entry, "="));
        cluster::describes_this_launch(name)) {
      command.insert(command.end(), {"-u", name});
    }
  }
  command.insert(command.end(), {"sbatch", "--parsable", draft});
  const std::optional<std::string> answer = os::output_of(command, patience_seconds, STDERR_FILENO);
  if (!answer) {
    os::remove_tree(draft);
    throw bad_input(
        "sbatch has refused the job, or is not installed here; --dry-run shows the script");
  }
  os::rename(draft, own_folder / "job.sh");
  return std::string(trim(answer->substr(0, answer->find(';'))));
}

std::string batch_script(const config::Config& config, const BatchJob& job) {
  const bool is_array = !job.array.empty();
  const bool resumes = config.value("script.restart") != Value(false);
  // Whether Stoker can resume a script shows only when it has run.
  const std::string has_checkpoint =
      config.value("script.restart") == Value("auto")
          ? fmt::format(" &&\n  ls -d {}/checkpoints/step-* >/dev/null 2>&1", job.run_folder)
          : "";
  std::string setup;
  for (const Value& line : config.value("slurm.setup").items()) {
    setup += line.text() + "\n";
  }
  // The log's path is relative, since Slurm would take a '%' in the folder's name for a pattern.
  const std::string directives =
      directive("--job-name=" + as_plain_name(config.value("name").text())) +
      directive("--chdir=" + job.own_folder.string()) +
      (is_array ? directive("--array=" + job.array) + directive("--output=%A_%a.log")
                : directive("--output=%j.log")) +
      directive("--open-mode=append") + directive(resumes ? "--requeue" : "--no-requeue") +
      directive(fmt::format("--signal=USR1@{}", warning_seconds(config))) +
      resource_directives(config) + users_directives(config);
  return fmt::format(
      R"(#!/bin/bash
{directives}
set -e
cd {working_folder}
{setup}set +e
{task}
# A job that has GPUs fails if it cannot use them, and never trains on its CPUs instead.
{if_it_has_gpus}export STOKER_DEVICE=cuda

# On pre-emption or scancel the run gets SIGTERM too, and is left time to save.
trap : TERM
srun --kill-on-bad-exit=0 --wait=60 ${{SLURM_CPUS_PER_TASK:+"--cpus-per-task=$SLURM_CPUS_PER_TASK"}} \
  {program} run {config} \
  runtime.on_usr1=stop --out {run_folder} --resume{data_moved}
status=$?

# Only a run that has saved and stopped at the time limit's warning goes on.
if [ "$status" = {warned} ] && [ "${{SLURM_RESTART_COUNT:-0}}" -lt {max_requeues} ]{has_checkpoint}; then
  scontrol requeue "{job}"
fi
exit "$status"
)",
      fmt::arg("directives", directives),
      fmt::arg("working_folder", shell_word(std::filesystem::current_path())),
      fmt::arg("setup", setup), fmt::arg("has_checkpoint", has_checkpoint),
      fmt::arg("if_it_has_gpus", config.value("slurm.gpus_per_node").is_null()
                                     ? R"([ -z "${SLURM_JOB_GPUS:-}" ] || )"
                                     : ""),
      fmt::arg("program", shell_word(std::filesystem::read_symlink(os::own_program))),
      fmt::arg("config", job.config),
      fmt::arg("task", is_array ? "printf -v task %03d \"$SLURM_ARRAY_TASK_ID\"\n" : ""),
      fmt::arg("job", is_array ? "${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID" : "$SLURM_JOB_ID"),
      fmt::arg("data_moved", job.data_moved ? " --data-moved" : ""),
      fmt::arg("run_folder", job.run_folder), fmt::arg("warned", 128 + SIGUSR1),
      fmt::arg("max_requeues", !resumes ? 0 : config.value("slurm.max_requeues").count()));
}

}  // namespace stoker::launch
