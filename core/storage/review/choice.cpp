#include "storage/review/choice.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <span>

#include "foundation/base/text.hpp"
#include "storage/checkpoint/selection.hpp"
#include "storage/checkpoint/weights.hpp"

namespace stoker::review {
namespace {

std::string steps_text(const std::vector<std::uint64_t>& steps) {
  constexpr std::size_t most_shown = 20;
  return fmt::format("{}{}", steps.size() > most_shown ? "..., " : "",
                     fmt::join(std::span(steps).last(std::min(steps.size(), most_shown)), ", "));
}

void require_checkpoint(const journal::RunFolder& folder, const Value& summary,
                        const std::vector<std::uint64_t>& steps, bool wants_result) {
  if (steps.empty() && summary.has("script")) {
    throw bad_input(
        fmt::format("{} is a script's run, and its checkpoints are the script's own; "
                    "load them with the script",
                    folder.path().string()));
  }
  if (steps.empty()) {
    throw bad_input(fmt::format("{} has no checkpoint; let the run go on until it has saved one",
                                folder.path().string()));
  }
  if (wants_result && summary["state"] == Value("completed") && summary.has("script") &&
      !summary["result"].has("checkpoint")) {
    throw bad_input(fmt::format(
        "Stoker's last checkpoint is older than the script's final weights, so load those from the "
        "script's own files; `stoker export {}` writes the older weights",
        checkpoint::Store(folder.checkpoints()).path_of(steps.back()).string()));
  }
}

Choice choose_in(const journal::RunFolder& folder, const std::string& which) {
  const checkpoint::Store store(folder.checkpoints());
  const std::vector<std::uint64_t> steps = store.steps();
  const Value summary = folder.read_summary();
  require_checkpoint(folder, summary, steps, which.empty());
  if (which.empty() || which == "best") {
    const Value& settings = summary["settings"];
    const std::string metric = settings["checkpoint.best.metric"].text_or("");
    // If the recorded best checkpoint is damaged, the user must get an error, not the next best.
    const std::uint64_t chosen = summary["result"]["best"]["step"].count_or(0);
    if (summary["result"].has("best") && std::ranges::count(steps, chosen) > 0) {
      return {folder, chosen, "the best by " + metric};
    }
    if (const auto best =
            checkpoint::best_in(store, metric, settings["checkpoint.best.mode"] == Value("max"))) {
      return {
          folder, best->step,
          (summary["result"].has("best") ? "the best that is left, by " : "the best by ") + metric};
    }
    if (!which.empty()) {
      throw bad_input(fmt::format(
          "{} has no best checkpoint, since {}; choose `last`, or one of the steps {}",
          folder.path().string(),
          metric.empty() ? "its config has no checkpoint.best" : "none has a value of " + metric,
          steps_text(steps)));
    }
  }
  if (which.empty() || which == "last") {
    return {folder, steps.back(), "the last"};
  }
  const std::string name = (os::Path(which) / "").parent_path().filename();
  const auto step = parse_count(name.starts_with("step-") ? name.substr(name.find('-') + 1) : name);
  std::error_code ignored;
  if (!step || std::ranges::count(steps, *step) == 0 ||
      (which != name && !std::filesystem::equivalent(which, store.path_of(*step), ignored))) {
    throw bad_input(
        fmt::format("{} has no checkpoint '{}'; choose `best`, `last`, or one of the steps {}",
                    folder.path().string(), which, steps_text(steps)));
  }
  return {folder, *step, ""};
}

}  // namespace

os::Path Choice::path() const { return checkpoint::Store(folder.checkpoints()).path_of(step); }

Choice choose_checkpoint(const os::Path& path, const std::string& which) {
  const os::Path folder = (path / "").parent_path();
  if (!checkpoint::step_named(folder.filename()) || journal::RunFolder(folder).holds_run()) {
    return choose_in(journal::RunFolder::existing(folder), which);
  }
  if (!which.empty()) {
    throw bad_input(
        fmt::format("{} is a checkpoint already; leave out --checkpoint", folder.string()));
  }
  return choose_in(journal::RunFolder::existing((folder / "../..").lexically_normal()),
                   folder.filename());
}

os::Path weights_at(const os::Path& path) {
  if (!os::exists(path)) {
    throw bad_input(
        fmt::format("{} does not exist; name a run's folder, a checkpoint's, or a safetensors file",
                    path.string()));
  }
  if (std::error_code ignored; !std::filesystem::is_directory(path, ignored)) {
    return path;
  }
  for (const char* name : {checkpoint::weights_file, checkpoint::weights_index}) {
    if (os::exists(path / name)) {
      return path / name;
    }
  }
  const os::Path folder = choose_checkpoint(path, "").path();
  return os::exists(folder / checkpoint::weights_file) ? folder / checkpoint::weights_file : folder;
}

}  // namespace stoker::review
