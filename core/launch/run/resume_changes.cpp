#include "launch/run/resume_changes.hpp"

#include <fmt/core.h>

#include "config/redaction.hpp"
#include "config/toml_writer.hpp"
#include "foundation/base/text.hpp"
#include "storage/checkpoint/retention.hpp"

namespace stoker::launch {
namespace {

std::vector<std::string> changed_settings(const Value& stored, const config::Config& config) {
  const Value now = config.shown_values();
  const Value earlier = config::ignoring_secrets(stored, now);
  std::vector<std::string> changes;
  const auto add = [&](const std::string& key) {
    const config::Setting* setting = config.find(key);
    const auto text = [&](const Value& value) {
      return value.is_null()
                 ? "unset"
                 : config::toml_value(setting != nullptr ? setting->option.written(value) : value);
    };
    changes.push_back(
        fmt::format("{} was {}, and is now {}", key, text(earlier[key]), text(now[key])));
  };
  for (const auto& [key, value] : now.entries()) {
    // A default that was unset before belongs to a new table, or to a new release.
    if (earlier[key] != value && (earlier.has(key) || config.find(key)->origin.layer > 0)) {
      add(key);
    }
  }
  for (const auto& entry : earlier.entries()) {
    if (!now.has(entry.key)) {
      add(entry.key);
    }
  }
  return changes;
}

std::vector<std::uint64_t> endangered_checkpoints(const Value& earlier,
                                                  const config::CheckpointSettings& now,
                                                  const checkpoint::Store& store) {
  const std::string metric = earlier["checkpoint.best.metric"].text_or("");
  std::vector<checkpoint::Kept> present;
  for (const std::uint64_t step : store.steps()) {
    if (const std::optional<Value> manifest = store.manifest(step)) {
      const Value& score = (*manifest)["metrics"][metric];
      present.push_back({step, score.is_null() ? std::nullopt : std::optional(score.real()),
                         (*manifest)["pinned"].boolean()});
    }
  }
  return checkpoint::Retention({earlier["checkpoint.keep_last"].count_or(0),
                                earlier["checkpoint.keep_best"].count_or(0),
                                earlier["checkpoint.best.mode"] == Value("max")},
                               present)
      .endangered_by({now.keep_last, now.keep_best, now.higher_is_better},
                     metric == now.best_metric);
}

}  // namespace

std::vector<std::string> apply_changed_settings(const Value& earlier, const Prepared& prepared,
                                                const checkpoint::Store& store) {
  std::vector<std::string> messages;
  if (earlier.is_null()) {
    return messages;
  }
  if (const auto changes = changed_settings(earlier, prepared.config); !changes.empty()) {
    messages.push_back("this resume changes the run's settings:\n  " + join(changes, "\n  "));
  }
  for (const std::uint64_t step :
       endangered_checkpoints(earlier, prepared.settings.checkpoint, store)) {
    os::replace_file(store.path_of(step) / checkpoint::keep_file, "");
    messages.push_back(
        fmt::format("{} stays until you remove it, since the earlier settings kept it",
                    store.path_of(step).string()));
  }
  return messages;
}

}  // namespace stoker::launch
