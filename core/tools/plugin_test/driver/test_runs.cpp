#include "tools/plugin_test/driver/test_runs.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>

#include "foundation/base/checksum.hpp"
#include "foundation/base/json.hpp"
#include "foundation/base/text.hpp"
#include "launch/preflight/preflight.hpp"
#include "launch/preflight/probe_session.hpp"
#include "storage/checkpoint/store.hpp"
#include "storage/journal/metrics.hpp"
#include "storage/journal/reader.hpp"
#include "tools/plugin_test/checks/leak_tracker.hpp"

namespace stoker::plugin_test {
namespace {

struct RunResult {
  std::string failure;
  std::uint64_t last_step = 0;
  std::vector<Value> findings;
  std::map<std::pair<std::uint64_t, std::string>, std::string> metrics;  // by step and name
  std::map<std::pair<std::string, std::string>, std::string> tensors;    // by file and name
};

struct Defect {
  std::string check;
  std::string text;
};

// Describes a metric after step `after` that only `having` has logged, or returns "".
std::string surplus(const RunResult& lacking, const RunResult& having, std::uint64_t after) {
  for (const auto& [key, value] : having.metrics) {
    if (key.first > after && !lacking.metrics.contains(key)) {
      return fmt::format("{} at step {} is logged in only one of the runs", key.second, key.first);
    }
  }
  return "";
}

// Describes the first way in which `other` differs from `first`, or returns "".
std::string difference(const RunResult& first, const RunResult& other,
                       const std::set<std::string>& ignored) {
  for (const auto& [key, value] : other.metrics) {
    const auto found = first.metrics.find(key);
    if (found != first.metrics.end() && found->second != value && !ignored.contains(key.second)) {
      return fmt::format("{} at step {} is {} in place of {}", key.second, key.first, value,
                         found->second);
    }
  }
  if (first.last_step != other.last_step) {
    return fmt::format("it ends at step {} in place of {}", other.last_step, first.last_step);
  }
  const auto [ours, theirs] = std::ranges::mismatch(first.tensors, other.tensors);
  if (ours == first.tensors.end() && theirs == other.tensors.end()) {
    return "";
  }
  const auto& [file, name] = (ours != first.tensors.end() ? ours : theirs)->first;
  return fmt::format("the tensor '{}' in {}.safetensors differs at the end", name, file);
}

// Returns the metrics that differ between two identical runs, such as timings, but never a loss.
std::set<std::string> unsteady_metrics(const RunResult& first, const RunResult& second) {
  std::set<std::string> names;
  for (const auto& [key, value] : second.metrics) {
    const auto found = first.metrics.find(key);
    if (found != first.metrics.end() && found->second != value && !key.second.ends_with("/loss")) {
      names.insert(key.second);
    }
  }
  return names;
}

class TestRun {
 public:
  TestRun(launch::Prepared& prepared, os::Path scratch, supervisor::Context& context)
      : prepared_(&prepared), scratch_(std::move(scratch)), context_(&context) {}

  // If `audit` is not null, it receives the first run's findings on leaks, forks and handlers.
  std::optional<Defect> find_defect(Findings* audit) {
    const journal::RunFolder folder = next_folder();
    const RunResult first = run_in(folder, audit != nullptr);
    // Memory that other threads hold briefly can look like a leak, so a second run must confirm it.
    const bool is_suspect =
        first.failure.empty() && std::ranges::any_of(first.findings, is_memory_leak);
    const RunResult second =
        first.failure.empty() ? run_in(next_folder(), is_suspect) : RunResult();
    for (Value finding : first.findings) {
      const auto confirms = [&](const Value& again) {
        return is_memory_leak(again) && again["table"] == std::as_const(finding)["table"];
      };
      if (is_memory_leak(finding) && is_suspect &&
          std::ranges::none_of(second.findings, confirms)) {
        finding =
            plugin_test::finding(std::as_const(finding)["table"].text(), "memory", Verdict::ok);
      }
      audit->add_record(finding);
    }
    if (!first.failure.empty()) {
      return {{"runs", first.failure}};
    }
    const std::set<std::string> ignored = unsteady_metrics(first, second);
    if (audit != nullptr) {
      note_what_is_untested(*audit, first, ignored);
    }
    if (const std::string text =
            second.failure.empty() ? difference(first, second, ignored) : second.failure;
        !text.empty()) {
      return {{"repeat", "in a second run with the same seed, " + text}};
    }
    return try_resuming(checkpoint::Store(folder.checkpoints()), first, ignored);
  }

  bool has_resumed() const { return has_resumed_; }

 private:
  static bool is_memory_leak(const Value& finding) {
    return finding["check"] == Value("memory") &&
           finding["verdict"] == Value(static_cast<int>(Verdict::failed));
  }

  static void note_what_is_untested(Findings& audit, const RunResult& first,
                                    const std::set<std::string>& ignored) {
    if (!ignored.empty()) {
      audit.add("model", "repeat", Verdict::note,
                "these differ from run to run, as timings would, and are not compared: " +
                    join({ignored.begin(), ignored.end()}, ", "));
    }
    for (const char* check : {"files", "threads", "memory"}) {
      if (first.last_step < LeakTracker::fewest_calls) {
        audit.add("model", check, Verdict::untested,
                  "the run is too short to show a leak in its steps");
      }
    }
  }

  journal::RunFolder next_folder() {
    journal::RunFolder folder(scratch_ / fmt::format("run-{}", ++runs_));
    os::make_folders(folder.checkpoints());
    os::make_folders(folder.logs());
    os::replace_file(folder.config(), "");  // its owner counts as the run's owner
    return folder;
  }

  std::optional<Defect> try_resuming(const checkpoint::Store& store, const RunResult& first,
                                     const std::set<std::string>& ignored) {
    std::vector<std::uint64_t> steps = store.steps();
    std::erase(steps, first.last_step);
    if (steps.empty()) {
      return std::nullopt;
    }
    // A checkpoint within an epoch is preferred, since more state can be forgotten there.
    const std::uint64_t period =
        std::max<std::uint64_t>(prepared_->settings.checkpoint.every_steps, 1);
    const std::uint64_t step =
        *std::ranges::min_element(steps, {}, [&](std::uint64_t each) { return each % period; });
    const journal::RunFolder folder = next_folder();
    os::rename(store.path_of(step), checkpoint::Store(folder.checkpoints()).path_of(step));
    const RunResult resumed = run_in(folder);
    has_resumed_ = true;
    for (const std::string& text : {resumed.failure, difference(first, resumed, ignored),
                                    surplus(first, resumed, step), surplus(resumed, first, step)}) {
      if (!text.empty()) {
        return {{"resume", fmt::format("after a resume from step {}, {}", step, text)}};
      }
    }
    return std::nullopt;
  }

  supervisor::RunEnd supervise(const journal::RunFolder& folder) {
    constexpr double recording_seconds = 60;
    launch::set_folder(*prepared_, folder);
    journal::RunLock lock(folder);
    supervisor::Recorder recorder(folder, std::move(lock), journal::Writer(folder.events()), {});
    supervisor::Log log{&context_->console, &context_->secrets, &recorder};
    context_->console.set_quiet(true);
    supervisor::RunEnd run_end =
        supervisor::Supervisor(*context_, launch::plan_processes(*prepared_), log, nullptr, {})
            .run();
    context_->console.set_quiet(false);
    context_->heartbeat.begin("comparing the runs", {launch::unconfigured_setup_seconds});
    if (!recorder.finish([] {}, Value::table(), recording_seconds) || recorder.failure()) {
      throw recorder.failure().value_or(failed(scratch_.string() + " does not respond"));
    }
    return run_end;
  }

  RunResult run_in(const journal::RunFolder& folder, bool is_audited = false) {
    prepared_->job.task = is_audited ? ipc::Task(ipc::task::TestTraining()) : ipc::Task();
    const supervisor::RunEnd run_end = supervise(folder);
    if (run_end.outcome.signal != 0) {
      throw launch::Interrupted{run_end.outcome.signal};
    }
    RunResult result;
    journal::Reader reader(folder.events());
    while (const auto finding = is_audited ? reader.next("finding") : std::nullopt) {
      result.findings.push_back(*finding);
    }
    if (run_end.outcome.state != supervisor::Outcome::State::completed) {
      result.failure = run_end.outcome.reason;
      return result;
    }
    journal::visit_surviving_metrics(
        folder.events(), [&](std::uint64_t step, const std::string& name, const Value& value) {
          result.metrics[{step, name}] = to_json(value);
        });
    const checkpoint::Store store(folder.checkpoints());
    result.last_step = store.steps().back();
    const checkpoint::Opened opened =
        store.read(result.last_step, [&] { context_->heartbeat.beat(); }).value();
    for (const auto& [file, tensors] : opened.files) {
      for (const checkpoint::Tensor& tensor : tensors) {
        result.tensors[{file, tensor.name}] = checksum(tensor.bytes);
      }
    }
    return result;
  }

  launch::Prepared* prepared_;
  os::Path scratch_;
  supervisor::Context* context_;
  unsigned runs_ = 0;
  bool has_resumed_ = false;
};

void keep_hooks(launch::Prepared& prepared, const Value& all, std::size_t count) {
  Value kept = Value::table();
  for (const auto& [name, table] : std::span(all.entries()).first(count)) {
    kept.set(name, table);
  }
  prepared.job.config.set("hooks", kept);
  prepared.settings = config::Settings(prepared.job.config);
}

}  // namespace

void test_by_running(launch::Prepared& prepared, const os::Path& scratch,
                     supervisor::Context& context, Findings& findings) {
  std::vector<std::string> tables{"model"};
  for (const config::PluginUse& hook : prepared.settings.hooks) {
    tables.push_back(hook.table);
  }
  TestRun test_run(prepared, scratch, context);
  std::optional<Defect> defect = test_run.find_defect(&findings);

  // Hooks are added to the model one by one, and the first with which a defect shows is blamed.
  std::size_t culprit = defect ? tables.size() - 1 : tables.size();
  const Value hooks = prepared.job.config["hooks"];
  for (std::size_t count = 0; defect && count < culprit; ++count) {
    keep_hooks(prepared, hooks, count);
    if (std::optional<Defect> earlier = test_run.find_defect(nullptr)) {
      defect = earlier;
      culprit = count;
    }
  }

  for (std::size_t number = 0; number < tables.size(); ++number) {
    for (const std::string check : {"runs", "repeat", "resume"}) {
      if (number > culprit) {
        findings.add(tables[number], check, Verdict::untested,
                     "this is not tested until " + tables[culprit] + " passes");
        break;
      }
      if (number == culprit && check == defect->check) {
        findings.add(tables[number], check, Verdict::failed, defect->text);
        break;
      }
      const bool is_untested = check == "resume" && !test_run.has_resumed();
      findings.add(tables[number], check, is_untested ? Verdict::untested : Verdict::ok,
                   is_untested ? "the run ended before its first checkpoint" : "");
    }
  }
}

}  // namespace stoker::plugin_test
