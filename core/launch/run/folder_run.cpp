#include "launch/run/folder_run.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "config/redaction.hpp"
#include "foundation/base/json.hpp"
#include "foundation/base/text.hpp"
#include "foundation/os/clock.hpp"
#include "foundation/os/random.hpp"
#include "foundation/printing/output.hpp"
#include "ipc/kept_code.hpp"
#include "launch/run/clone.hpp"
#include "launch/run/delivery.hpp"
#include "launch/run/folders.hpp"
#include "launch/run/git_state.hpp"
#include "launch/run/launch_code.hpp"
#include "launch/run/provenance.hpp"
#include "launch/run/resume_changes.hpp"
#include "launch/run/resume_rules.hpp"
#include "launch/run/summary.hpp"
#include "storage/checkpoint/store.hpp"

namespace stoker::launch {
namespace {

using journal::RunFolder;

// Returns warnings about damage to run.json and the journal, such as a kill leaves behind.
std::vector<std::string> notices_about(const RunFolder& folder, const journal::Writer& writer,
                                       const Value& manifest, bool summary_lost) {
  std::vector<std::string> notices;
  if (summary_lost) {
    notices.push_back(
        fmt::format("{} was missing or damaged, and is written anew", folder.summary().string()));
  }
  if (writer.tail().dropped_bytes > 0) {
    notices.push_back(fmt::format("the journal {} ended in a torn record, whose {} are dropped",
                                  folder.events().string(),
                                  counted(writer.tail().dropped_bytes, "byte")));
  }
  if (writer.tail().seq < manifest["journal_seq"].count_or(0)) {
    notices.push_back(
        fmt::format("the journal {} was cut short: training is unaffected, but metrics from before "
                    "step {} may be missing",
                    folder.events().string(), manifest["step"].count()));
  }
  return notices;
}

std::vector<std::string> first_few(std::vector<std::string> names) {
  constexpr std::size_t most_shown = 10;
  if (const std::size_t all = names.size(); all > most_shown) {
    names.resize(most_shown);
    names.push_back(fmt::format("{} more (all are in run.json)", all - most_shown));
  }
  return names;
}

std::string processes_text(const Prepared& prepared) {
  const config::RuntimeSettings& runtime = prepared.settings.runtime;
  const unsigned nodes = prepared.placement.nodes;
  const std::string across = nodes > 1 ? fmt::format(" across {} nodes", nodes) : "";
  if (prepared.settings.script) {
    return fmt::format("on {}{}", counted(runtime.ranks, "rank"), across);
  }
  const std::string each = fmt::format("with {} and {}", counted(runtime.threads, "thread"),
                                       counted(prepared.settings.workers, "loader"));
  const std::string device = runtime.device == "cpu" ? "" : runtime.device + " ";
  if (runtime.ranks == 1) {
    return device.empty() ? each : fmt::format("on the {}device, {}", device, each);
  }
  return fmt::format("on {} {}ranks{}, each {}", runtime.ranks, device, across, each);
}

// One command's run in a folder, which it keeps locked.
class FolderRun {
 public:
  FolderRun(const TrainingRequest& request, Prepared prepared, supervisor::Context& context)
      : context_(&context),
        prepared_(std::move(prepared)),
        folder_(request.folder ? *request.folder : make_default_folder(prepared_.settings.name)),
        store_(folder_.checkpoints()) {
    os::make_folders(folder_.path());
    journal::RunLock lock(folder_);
    // Another run may have come and gone while this one was being checked.
    const bool continuing = folder_.holds_run();
    if (continuing && !request.may_continue) {
      throw bad_input(fmt::format("another run has just used {}; choose another folder",
                                  folder_.path().string()));
    }
    if (prepared_.settings.script) {
      store_.clear_leftovers();
    }
    const Value manifest = store_.newest_manifest().value_or(Value());
    if (!manifest.is_null()) {
      refuse_unless_continuable(prepared_, manifest, folder_.path(), request.data_moved);
    }

    // A kill may have left an invitation behind. Nodes that are still meeting write it again.
    os::remove_tree(folder_.invitation());
    const Value before = folder_.read_summary();
    for (const std::string& change :
         apply_changed_settings(before["settings"], prepared_, store_)) {
      note("info", change);
    }
    const Value status = journal::read_published(folder_).status;
    // The journal is created first, since it and the lock mark the folder as a run's.
    journal::Writer writer(folder_.events());
    os::replace_file(folder_.config(), prepared_.config.toml());
    folder_.write_prepared(
        config::mark_secrets_in_prepared(prepared_.job.prepared, prepared_.config));
    os::make_folders(folder_.checkpoints());
    os::make_folders(folder_.logs());

    progress_ = {.attempt = std::max<std::uint64_t>(writer.tail().attempt, continuing ? 1 : 0),
                 .step = status["step"].count_or(0),
                 .epoch = status["epoch"].count_or(0),
                 .total_steps = prepared_.total_steps,
                 .restarts = status["restarts"].count_or(0),
                 .replaced_loaders = status["replaced_loaders"].count_or(0)};
    if (!manifest.is_null()) {
      progress_.checkpoint_step = manifest["step"].count();
    }
    summary_ = Value::table(
        {{"format", journal::run_format},
         {"id", before.has("id") ? before["id"] : Value(os::random_token())},
         {"name", prepared_.settings.name},
         {"group", prepared_.config.value("group")},
         {"state", "running"},
         {"started", before.has("started") ? before["started"] : Value(os::unix_seconds())}});
    if (const auto& script = prepared_.settings.script) {
      summary_.set("script", Value::table({{"exit_status", Value()},
                                           {"restart", script->restarts || !manifest.is_null()}}));
    }
    if (before.has("hyperparameters")) {
      summary_.set("hyperparameters", before["hyperparameters"]);
    }
    store_provenance(request, before);
    const std::vector<std::string> changed_files = store_code(before);
    supervisor::RestartCheck check = restart_check(before, changed_files);
    check.recall(status);
    check.recall_journal(folder_.events(), manifest);
    check.describe_in(summary_);
    folder_.write_summary(summary_);

    const std::vector<std::string> notices =
        notices_about(folder_, writer, manifest, continuing && before.is_null());
    recorder_.emplace(folder_, std::move(lock), std::move(writer), std::move(check));
    recorder_->recall_metrics(before.has("metrics") ? before["metrics"] : status["metrics"]);
    for (const std::string& notice : notices) {
      note("warning", notice);
    }
    recorder_->record(progress_.attempt + 1,
                      Value::table({{"type", "config"},
                                    {"toml", prepared_.config.toml()},
                                    {"settings", prepared_.config.shown_values()}}));
    first_seq_ = recorder_->last_seq();
    for (const Value& note : prepared_.notes) {
      recorder_->record(progress_.attempt + 1, note);
    }
    set_folder(prepared_, folder_);
  }

  int run() {
    say("info", opening_message());
    supervisor::Log log{&context_->console, &context_->secrets, &*recorder_, progress_.attempt};
    std::optional<supervisor::Trackers> trackers;
    if (const ipc::Job& job = prepared_.job; !job.config["trackers"].entries().empty()) {
      trackers.emplace(trackers_job(job, folder_, summary_, first_seq_), *context_, log);
    }
    for (const cluster::Peer& node : prepared_.placement.peers) {
      node.channel->send<supervisor::LeaderMessage>(
          supervisor::command::AdoptCode{ipc::KeptCode::of_this_process().archive()});
    }
    const supervisor::RunEnd run_end =
        supervisor::Supervisor(*context_, plan_processes(prepared_), log,
                               trackers ? &*trackers : nullptr, progress_)
            .run();
    context_->heartbeat.settle_exit_status(run_end.exit_status());
    log.record_findings(recorder_->restart_check().end_attempt(run_end.progress.step));
    store(run_end);
    if (run_end.outcome.state == supervisor::Outcome::State::failed) {
      say("error", run_end.outcome.reason);
    }
    std::string delivery;
    if (trackers) {
      log.recorder = nullptr;  // the journal has had its last record
      delivery =
          report_delivery(recorder_->hurries() ? trackers->abandon() : trackers->finish(true),
                          folder_, left_out_secrets(prepared_.config), context_->console);
    }
    context_->console.finish();
    context_->outlive_keeper(false);
    // Printing can block, as when stdout and stderr are one pipe that nobody reads.
    constexpr double printing_seconds = 10;
    context_->heartbeat.begin("printing the result", {printing_seconds});
    try {
      // A failure's reason has just been shown as an error.
      if (run_end.outcome.state == supervisor::Outcome::State::failed) {
        summary_.set("reason", "");
      }
      const std::string text = printable(
          summary_text(summary_, folder_.path(), run_end.progress.checkpoint_step) + delivery);
      // A script's stdout is its own, and may be read by a program.
      if (summary_.has("script")) {
        os::write_fully(STDERR_FILENO, text);
      } else {
        print(text);
      }
    } catch (const ReaderGone&) {  // NOLINT(bugprone-empty-catch)
      // The exit status still says how the run ended.
    } catch (const Failure& failure) {
      say("warning", failure.what());
    }
    return run_end.exit_status();
  }

 private:
  [[nodiscard]] std::string opening_message() const {
    const config::Settings& settings = prepared_.settings;
    const std::string folder = folder_.path().string();
    if (settings.script) {
      return fmt::format("running {} in {}, {}", settings.name, folder, processes_text(prepared_));
    }
    if (progress_.total_steps > 0 && progress_.checkpoint_step == progress_.total_steps) {
      return fmt::format(
          "{} in {} has already made its {}; to train on, raise train.epochs or train.steps",
          settings.name, folder, prepared_.length_text());
    }
    return fmt::format("training {} for {} in {}, {}", settings.name, prepared_.length_text(),
                       folder, processes_text(prepared_));
  }

  void say(std::string_view level, const std::string& text) {
    context_->console.show(ipc::log_record(level, text));
  }

  // The journal gets these messages once it has the config.
  void note(std::string_view level, const std::string& text) {
    context_->console.show(prepared_.notes.emplace_back(ipc::log_record(level, text)));
  }

  void store_provenance(const TrainingRequest& request, const Value& before) {
    std::vector<os::Path> folders{std::filesystem::absolute(request.config).parent_path(),
                                  std::filesystem::current_path()};
    if (prepared_.settings.script) {
      folders.insert(folders.begin(), prepared_.config.value("script.directory").text());
    }
    // A resume reads the run's own config, which need not lie in the project.
    const bool is_resume = request.config == folder_.config();
    if (const std::vector<Value>& commands = before["commands"].items();
        is_resume && !commands.empty() && commands.back()["git_root"].is(Value::Type::text)) {
      folders.insert(folders.begin(), commands.back()["git_root"].text());
    }
    folders.erase(std::ranges::unique(folders).begin(), folders.end());
    const GitState git = git_state(folders, context_->secrets);
    add_provenance(summary_, before, prepared_, git.description, request.words, context_->secrets);
    if (git.diff.empty()) {
      os::remove_tree(folder_.diff());
    } else {
      os::replace_file(folder_.diff(), git.diff);
    }
    store_recipe(folder_, request, is_resume, prepared_.config, git);
  }

  // Returns the files that differ from those of the last start, which wrote `before`.
  std::vector<std::string> store_code(const Value& before) {
    const std::vector<std::string> changed =
        changed_code(folder_, before["settings"], summary_["settings"]);
    Value changes = Value::list_of(before["code_changes"].items());
    if (!changed.empty()) {
      changes.push(Value::table({{"time", os::unix_seconds()},
                                 {"attempt", progress_.attempt + 1},
                                 {"files", Value::list_of(changed)}}));
      note("info", "the code has changed since the last start: " + join(first_few(changed), ", "));
    }
    summary_.set("code_changes", changes);
    if (const std::string job = slurm_job_id(); !job.empty()) {
      summary_.set("slurm_job", job);
    }
    if (const ipc::KeptCode& code = ipc::KeptCode::of_this_process(); code.size() > 0) {
      code.store(folder_.code());
    } else {
      os::remove_tree(folder_.code());
    }
    return changed;
  }

  supervisor::RestartCheck restart_check(const Value& before,
                                         const std::vector<std::string>& changed_files) const {
    std::vector<std::string> changes = changed_keys(
        before["settings"], parse_json(to_json(summary_["settings"])).value_or(Value()));
    std::ranges::move(first_few(changed_files), std::back_inserter(changes));
    const bool is_nondeterministic = !prepared_.settings.script &&
                                     prepared_.settings.runtime.device != "cpu" &&
                                     prepared_.config.value("runtime.deterministic") != Value(true);
    supervisor::RestartCheck check({is_nondeterministic, changes});
    check.recall(before);
    return check;
  }

  void store_script(const supervisor::RunEnd& run_end) {
    if (run_end.script_status) {
      summary_.slot("script").set("exit_status", *run_end.script_status);
    }
    if (!recorder_->python_versions().is_null()) {
      summary_.slot("versions").set("python", recorder_->python_versions());
    }
    if (!recorder_->hyperparameters().is_null()) {
      summary_.set("hyperparameters", recorder_->hyperparameters());
    }
    if (run_end.progress.checkpoint_step) {
      summary_.slot("script").set("restart", true);
    }
    if (run_end.outcome.state != supervisor::Outcome::State::failed) {
      summary_.set("result", Value::table({{"metrics", recorder_->metrics()}}));
      // A Trainer trains on after its last checkpoint, which must not pass for the final weights.
      const std::optional<std::uint64_t> step = run_end.progress.checkpoint_step;
      const bool is_stopped = run_end.outcome.state == supervisor::Outcome::State::stopped;
      if (step && (is_stopped || *step == run_end.progress.step)) {
        summary_.slot("result").set("checkpoint", store_.path_of(*step).filename().string());
      }
    }
  }

  void store(const supervisor::RunEnd& run_end) {
    const std::string_view state = supervisor::state_name(run_end.outcome.state);
    const supervisor::RunProgress& progress = run_end.progress;
    const std::string reason = run_end.outcome.reason.empty() && run_end.outcome.signal != 0
                                   ? os::signal_name(run_end.outcome.signal)
                                   : run_end.outcome.reason;
    summary_.set("state", state);
    summary_.set("reason", reason);
    summary_.set("ended", os::unix_seconds());
    summary_.set("step", progress.step);
    summary_.set("total_steps", progress.total_steps);
    summary_.set("epoch", progress.epoch);
    summary_.set("restarts", progress.restarts);
    summary_.set("replaced_loaders", progress.replaced_loaders);
    recorder_->restart_check().describe_in(summary_);
    summary_.set("metrics", recorder_->metrics());
    summary_.set("result", run_end.result);
    if (prepared_.settings.script) {
      store_script(run_end);
    }
    const Value& result = std::as_const(summary_)["result"];
    Value end = Value::table({{"type", "end"},
                              {"state", state},
                              {"reason", reason},
                              {"step", progress.step},
                              {"checkpoint", result["checkpoint"]}});
    for (const char* key : {"metrics", "best"}) {
      if (!result[key].is_null()) {
        end.set(key, result[key]);
      }
    }
    recorder_->record(progress.attempt, end);

    const double patience_seconds =
        std::clamp(prepared_.settings.runtime.stop_grace_seconds, 10.0, 30.0);
    context_->heartbeat.begin("recording the run's end",
                              {2 * patience_seconds, 2 * patience_seconds});
    if (!recorder_->finish([store = store_] { store.clear_leftovers(); }, summary_,
                           patience_seconds)) {
      say("warning", fmt::format("{} does not respond, so the run's end is not recorded there",
                                 folder_.path().string()));
    } else if (const auto failure = recorder_->failure();
               failure && failure->what() != run_end.outcome.reason) {
      say("warning", failure->what());
    }
  }

  supervisor::Context* context_;
  Prepared prepared_;
  RunFolder folder_;
  checkpoint::Store store_;
  supervisor::RunProgress progress_;
  Value summary_;
  std::uint64_t first_seq_ = 0;
  std::optional<supervisor::Recorder> recorder_;
};

}  // namespace

int run_in_folder(const TrainingRequest& request, Prepared prepared, supervisor::Context& context) {
  return FolderRun(request, std::move(prepared), context).run();
}

}  // namespace stoker::launch
