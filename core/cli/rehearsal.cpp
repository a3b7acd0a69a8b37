#include "cli/rehearsal.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>

#include "base/checksum.hpp"
#include "base/json.hpp"
#include "base/text.hpp"
#include "checkpoint/store.hpp"
#include "cli/preflight.hpp"
#include "cli/probing.hpp"
#include "journal/metrics.hpp"
#include "journal/reader.hpp"

namespace stoker::cli {
namespace {

using plugin::Verdict;

// How one run went.
struct Take {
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

// A metric after that step.
std::string surplus(const Take& lacking, const Take& having, std::uint64_t after) {
  for (const auto& [key, value] : having.metrics) {
    if (key.first > after && !lacking.metrics.contains(key)) {
      return fmt::format("{} at step {} is logged in only one of the runs", key.second, key.first);
    }
  }
  return "";
}

// What `other` has otherwise than `first`; "" if nothing.
std::string difference(const Take& first, const Take& other, const std::set<std::string>& ignored) {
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

// Those that differ between two like runs are timings, say. The loss never is.
std::set<std::string> unsteady_metrics(const Take& first, const Take& second) {
  std::set<std::string> names;
  for (const auto& [key, value] : second.metrics) {
    const auto found = first.metrics.find(key);
    if (found != first.metrics.end() && found->second != value && !key.second.ends_with("/loss")) {
      names.insert(key.second);
    }
  }
  return names;
}

class Rehearsal {
 public:
  Rehearsal(supervisor::Assignment& assignment, os::Path scratch,
            supervisor::Surroundings& surroundings)
      : assignment_(&assignment), scratch_(std::move(scratch)), surroundings_(&surroundings) {}

  // With `audit`, it gets what the first run reports of leaks, forks and handlers.
  std::optional<Defect> find_defect(Findings* audit) {
    const journal::RunFolder folder = next_folder();
    const Take first = play(folder, audit != nullptr);
    // What other threads hold just then can look like a leak of memory, but not twice.
    const bool is_suspect =
        first.failure.empty() && std::ranges::any_of(first.findings, is_memory_leak);
    const Take second = first.failure.empty() ? play(next_folder(), is_suspect) : Take();
    for (Value finding : first.findings) {
      const auto confirms = [&](const Value& again) {
        return is_memory_leak(again) && again["table"] == std::as_const(finding)["table"];
      };
      if (is_memory_leak(finding) && is_suspect &&
          std::ranges::none_of(second.findings, confirms)) {
        finding = plugin::finding(std::as_const(finding)["table"].text(), "memory", Verdict::ok);
      }
      audit->add_record(finding);
    }
    if (!first.failure.empty()) {
      return {{"runs", first.failure}};
    }
    const std::set<std::string> ignored = unsteady_metrics(first, second);
    if (audit != nullptr) {
      tell_of_blind_spots(*audit, first, ignored);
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

  static void tell_of_blind_spots(Findings& audit, const Take& first,
                                  const std::set<std::string>& ignored) {
    if (!ignored.empty()) {
      audit.add("model", "repeat", Verdict::note,
                "these differ from run to run, as timings would, and are not compared: " +
                    join({ignored.begin(), ignored.end()}, ", "));
    }
    for (const char* check : {"files", "threads", "memory"}) {
      if (first.last_step < plugin::Ledger::fewest_calls) {
        audit.add("model", check, Verdict::untested,
                  "the run is too short to show a leak in its steps");
      }
    }
  }

  journal::RunFolder next_folder() {
    journal::RunFolder folder(scratch_ / fmt::format("run-{}", ++runs_));
    os::make_folders(folder.checkpoints());
    os::make_folders(folder.logs());
    os::replace_file(folder.config(), "");  // which tells whose run it is
    return folder;
  }

  std::optional<Defect> try_resuming(const checkpoint::Store& store, const Take& first,
                                     const std::set<std::string>& ignored) {
    std::vector<std::uint64_t> steps = store.steps();
    std::erase(steps, first.last_step);
    if (steps.empty()) {
      return std::nullopt;
    }
    // Within an epoch, more can be forgotten than at its end.
    const std::uint64_t period =
        std::max<std::uint64_t>(assignment_->settings.checkpoint.every_steps, 1);
    const std::uint64_t step =
        *std::ranges::min_element(steps, {}, [&](std::uint64_t each) { return each % period; });
    const journal::RunFolder folder = next_folder();
    os::rename(store.path_of(step), checkpoint::Store(folder.checkpoints()).path_of(step));
    const Take resumed = play(folder);
    has_resumed_ = true;
    for (const std::string& text : {resumed.failure, difference(first, resumed, ignored),
                                    surplus(first, resumed, step), surplus(resumed, first, step)}) {
      if (!text.empty()) {
        return {{"resume", fmt::format("after a resume from step {}, {}", step, text)}};
      }
    }
    return std::nullopt;
  }

  supervisor::Ending supervise(const journal::RunFolder& folder) {
    constexpr double recording_seconds = 60;
    set_folder(*assignment_, folder);
    journal::RunLock lock(folder);
    supervisor::Recorder recorder(folder, std::move(lock), journal::Writer(folder.events()), {});
    supervisor::Log log{&surroundings_->console, &surroundings_->secrets, &recorder};
    surroundings_->console.set_quiet(true);
    supervisor::Ending ending =
        supervisor::Supervisor(*surroundings_, *assignment_, log, nullptr, {}).run();
    surroundings_->console.set_quiet(false);
    surroundings_->pulse.begin("comparing the runs", {unconfigured_setup_seconds});
    if (!recorder.finish([] {}, Value::table(), recording_seconds) || recorder.failure()) {
      throw recorder.failure().value_or(failed(scratch_.string() + " does not respond"));
    }
    return ending;
  }

  Take play(const journal::RunFolder& folder, bool is_audited = false) {
    assignment_->job.audited =
        is_audited ? Value::table({{"model", true}, {"hook", true}}) : Value();
    const supervisor::Ending ending = supervise(folder);
    if (ending.outcome.signal != 0) {
      throw Interrupted{ending.outcome.signal};
    }
    Take take;
    journal::Reader reader(folder.events());
    while (const auto finding = is_audited ? reader.next("finding") : std::nullopt) {
      take.findings.push_back(*finding);
    }
    if (ending.outcome.state != supervisor::Outcome::State::completed) {
      take.failure = ending.outcome.reason;
      return take;
    }
    journal::visit_surviving_metrics(
        folder.events(), [&](std::uint64_t step, const std::string& name, const Value& value) {
          take.metrics[{step, name}] = to_json(value);
        });
    const checkpoint::Store store(folder.checkpoints());
    take.last_step = store.steps().back();
    const checkpoint::Opened opened =
        store.read(take.last_step, [&] { surroundings_->pulse.beat(); }).value();
    for (const auto& [file, tensors] : opened.files) {
      for (const checkpoint::Tensor& tensor : tensors) {
        take.tensors[{file, tensor.name}] = checksum(tensor.bytes);
      }
    }
    return take;
  }

  supervisor::Assignment* assignment_;
  os::Path scratch_;
  supervisor::Surroundings* surroundings_;
  unsigned runs_ = 0;
  bool has_resumed_ = false;
};

void keep_hooks(supervisor::Assignment& assignment, const Value& all, std::size_t count) {
  Value kept = Value::table();
  for (const auto& [name, table] : std::span(all.entries()).first(count)) {
    kept.set(name, table);
  }
  assignment.job.config.set("hooks", kept);
  assignment.settings = config::Settings(assignment.job.config);
}

}  // namespace

void rehearse(supervisor::Assignment& assignment, const os::Path& scratch,
              supervisor::Surroundings& surroundings, Findings& findings) {
  std::vector<std::string> tables{"model"};
  for (const config::PluginUse& hook : assignment.settings.hooks) {
    tables.push_back(hook.table);
  }
  Rehearsal rehearsal(assignment, scratch, surroundings);
  std::optional<Defect> defect = rehearsal.find_defect(&findings);

  // The blame goes to the first of the model and the hooks with which a defect shows.
  std::size_t culprit = defect ? tables.size() - 1 : tables.size();
  const Value hooks = assignment.job.config["hooks"];
  for (std::size_t count = 0; defect && count < culprit; ++count) {
    keep_hooks(assignment, hooks, count);
    if (std::optional<Defect> earlier = rehearsal.find_defect(nullptr)) {
      defect = earlier;
      culprit = count;
    }
  }

  for (std::size_t number = 0; number < tables.size(); ++number) {
    for (const std::string check : {"runs", "repeat", "resume"}) {
      if (number > culprit) {
        findings.add(tables[number], check, Verdict::untested,
                     tables[culprit] + " has to pass first");
        break;
      }
      if (number == culprit && check == defect->check) {
        findings.add(tables[number], check, Verdict::failed, defect->text);
        break;
      }
      const bool is_untested = check == "resume" && !rehearsal.has_resumed();
      findings.add(tables[number], check, is_untested ? Verdict::untested : Verdict::ok,
                   is_untested ? "the run ended before its first checkpoint" : "");
    }
  }
}

}  // namespace stoker::cli
