#include <fmt/core.h>

#include <algorithm>

#include "cli/commands/commands.hpp"
#include "foundation/base/text.hpp"
#include "foundation/printing/output.hpp"
#include "launch/run/folders.hpp"
#include "launch/run/launch_code.hpp"
#include "launch/run/slurm_script.hpp"
#include "tools/sweep/plan.hpp"
#include "tools/sweep/pool.hpp"
#include "tools/sweep/results.hpp"
#include "tools/sweep/space.hpp"

namespace stoker::cli {
namespace {

// Returns a value for sbatch's --array, such as "1-4,7%2".
std::string array_of(std::vector<sweep::Trial> trials, std::optional<std::uint64_t> parallel) {
  std::ranges::sort(trials, {}, &sweep::Trial::number);
  std::vector<std::string> ranges;
  for (std::size_t first = 0, last = 0; first < trials.size(); first = ++last) {
    while (last + 1 < trials.size() && trials[last + 1].number == trials[last].number + 1) {
      ++last;
    }
    ranges.push_back(std::to_string(trials[first].number) +
                     (last > first ? fmt::format("-{}", trials[last].number) : ""));
  }
  return join(ranges, ",") + (parallel ? fmt::format("%{}", *parallel) : "");
}

bool names_metric(const std::string& word) { return word.starts_with("sweep.metric="); }

void refuse_overrides_of_stored(const Arguments& arguments) {
  for (const std::string& word : arguments.overrides) {
    if (!names_metric(word) && !word.starts_with("sweep.mode=") &&
        !word.starts_with("sweep.parallel=")) {
      throw bad_input(
          fmt::format("a sweep's folder takes only sweep.metric, sweep.mode and sweep.parallel; to "
                      "change more, run `stoker sweep CONFIG --out {} --resume`",
                      shell_word(arguments.target)));
    }
  }
  if (!arguments.out.empty()) {
    throw bad_input(
        fmt::format("{} is a sweep's folder already; leave out --out", arguments.target));
  }
}

void refuse_if_used(const sweep::Folder& folder, bool may_continue) {
  if (folder.holds_sweep() && !may_continue) {
    throw bad_input(fmt::format(
        "{} holds a sweep already; add --resume to continue it, or choose another folder",
        folder.path().string()));
  }
  if (folder.holds_sweep() || os::exists(folder.path() / ".sweep-lock")) {
    return;
  }
  for (const std::string& name : os::names_in(folder.path())) {
    if (name.starts_with("trial-") ||
        std::ranges::count(std::array{"sweep.toml", "best.toml", "configs", "run.json"}, name) >
            0) {
      throw bad_input(fmt::format(
          "{} is not part of a sweep, and would be in its way; choose another folder with --out",
          (folder.path() / name).string()));
    }
  }
}

class SweepCommand {
 public:
  SweepCommand(const Arguments& arguments, supervisor::Context& context)
      : arguments_(&arguments),
        context_(&context),
        is_stored_(sweep::Folder(arguments.target).holds_sweep()),
        document_(read_document()),
        settings_(sweep::Settings::read(document_)),
        folder_(choose_folder()),
        plan_(context, folder_, arguments.slurm) {}

  int run() {
    if (is_stored_ && std::ranges::any_of(arguments_->overrides, names_metric)) {
      sweep::refuse_missing_metric(folder_, settings_.goal);
    }
    if (is_stored_ && !arguments_->resume) {
      // The new goal is stored, so that `eval` of the folder takes the trial that is shown first.
      if (!arguments_->overrides.empty()) {
        os::replace_file(folder_.settings(), settings_.toml());
      }
      conclude(0);
      return 0;
    }
    refuse_if_used(folder_, arguments_->resume);
    std::optional<os::File> lock;
    if (folder_.holds_sweep() && !arguments_->dry_run) {
      lock = folder_.lock();
    }
    is_stored_ ? plan_.adopt_stored() : plan_.plan(document_, settings_);
    const std::vector<sweep::Trial> left = plan_.unfinished();
    // The script is generated before any folder is made, since generating it may throw.
    const std::string script = arguments_->slurm && !left.empty() ? array_script(left) : "";
    if (arguments_->dry_run) {
      print(arguments_->slurm ? script : listing(left));
      return 0;
    }
    if (!lock) {
      lock = folder_.lock();
      if (folder_.holds_sweep()) {
        throw bad_input(
            fmt::format("another sweep has just used {}; try again, or choose another folder",
                        folder_.path().string()));
      }
    }
    plan_.store(settings_);
    if (left.empty()) {
      return conclude(0);
    }
    launch::store_code_copy(code());
    tell_of_changed_code();
    return arguments_->slurm ? submit(script, left.size()) : conclude(run_here(left));
  }

 private:
  config::Node read_document() const {
    if (is_stored_) {
      refuse_overrides_of_stored(*arguments_);
      return launch::read_config(*context_, sweep::Folder(arguments_->target).settings(),
                                 arguments_->overrides);
    }
    if (std::error_code ignored; std::filesystem::is_directory(arguments_->target, ignored)) {
      throw bad_input(
          fmt::format("{} holds no sweep; give a config, or a sweep's folder", arguments_->target));
    }
    return launch::read_config(*context_, arguments_->target,
                               sweep::with_lists_as_axes(arguments_->overrides));
  }

  sweep::Folder choose_folder() const {
    if (is_stored_ || !arguments_->out.empty()) {
      return sweep::Folder(is_stored_ ? arguments_->target : arguments_->out);
    }
    if (arguments_->resume) {
      throw bad_input(
          "--resume needs the sweep's folder; give it with --out, or in the config's place");
    }
    return sweep::Folder(launch::unused_default_folder(settings_.name + "-sweep"));
  }

  os::Path code() const {
    return launch::code_copy_in(std::filesystem::absolute(folder_.configs()).lexically_normal());
  }

  // Completed trials will not run again, and so can't report changed code themselves.
  void tell_of_changed_code() const {
    for (const sweep::Trial& trial : plan_.trials()) {
      if (const journal::RunFolder run(folder_.run_of(trial)); os::exists(run.code())) {
        const Value settings = folder_.overview_of(trial)["settings"];
        if (const auto changed = launch::changed_code(run, settings, settings); !changed.empty()) {
          context_->console.show(
              ipc::log_record("info", fmt::format("the code has changed since {} ran: {}",
                                                  trial.name(), join(changed, ", "))));
        }
        return;
      }
    }
  }

  static std::string listing(const std::vector<sweep::Trial>& trials) {
    std::string text;
    for (const sweep::Trial& trial : trials) {
      text += fmt::format("{}  {}\n", trial.name(), sweep::values_text(trial.values));
    }
    return text;
  }

  std::string array_script(const std::vector<sweep::Trial>& trials) const {
    const os::Path whole = std::filesystem::absolute(folder_.path()).lexically_normal();
    config::Config config = plan_.first().config;
    config.set("name", settings_.name);
    return launch::batch_script(
        config,
        {whole / launch::slurm_folder,
         shell_word(whole / "configs/trial-") + R"("$task".toml)" + launch::code_option(code()),
         shell_word(whole / "trial-") + R"("$task")", array_of(trials, settings_.parallel)});
  }

  int submit(const std::string& script, std::size_t trials) const {
    os::make_folders(folder_.path() / launch::slurm_folder);
    context_->heartbeat.begin("waiting for sbatch", {});
    const std::string job = launch::submit_script(
        std::filesystem::absolute(folder_.path()) / launch::slurm_folder, script);
    print(printable(
        fmt::format("{}: submitted {} as the array job {}\nranking:    stoker sweep {}\n",
                    settings_.name, counted(trials, "trial"), job, shell_word(folder_.path()))));
    return 0;
  }

  int run_here(const std::vector<sweep::Trial>& trials) const {
    const std::vector<sweep::Slot> slots = plan_.slots(settings_);
    const std::size_t all = plan_.trials().size();
    context_->console.show(ipc::log_record(
        "info", fmt::format("running {}{} in {}, {} at a time, each with {}{}",
                            trials.size() < all ? fmt::format("{} of ", trials.size()) : "",
                            counted(all, "trial"), folder_.path().string(), slots.size(),
                            counted(slots.front().cpus, "CPU"),
                            slots.front().gpus.empty()
                                ? ""
                                : " and " + counted(slots.front().gpus.size(), "GPU"))));
    return sweep::SweepPool(*context_, folder_, slots, plan_.first().settings.runtime,
                            settings_.goal.metric, code())
        .run(trials);
  }

  int conclude(int stop_signal) const {
    context_->console.finish();
    context_->heartbeat.begin("printing the ranking", {});
    using enum sweep::ResultFormat;
    const auto format = arguments_->json ? json : arguments_->csv ? csv : columns;
    return sweep::conclude_sweep(folder_, settings_, format) ? 0
           : stop_signal != 0                                ? 128 + stop_signal
                                                             : 1;
  }

  const Arguments* arguments_;
  supervisor::Context* context_;
  bool is_stored_;  // the target is a sweep's folder, not a config
  config::Node document_;
  sweep::Settings settings_;
  sweep::Folder folder_;
  sweep::SweepPlan plan_;
};

}  // namespace

int sweep_command(const Arguments& arguments, supervisor::Context& context) {
  if (const unsigned nodes = cluster::Launcher::from_environment().nodes; nodes > 1) {
    throw bad_input(
        fmt::format("a sweep runs on one machine, but was started on {}; start it once, and add "
                    "--slurm to use a cluster",
                    nodes));
  }
  return SweepCommand(arguments, context).run();
}

}  // namespace stoker::cli
