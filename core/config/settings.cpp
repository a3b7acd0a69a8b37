#include "config/settings.hpp"

#include <algorithm>
#include <csignal>

#include "config/core_options.hpp"
#include "foundation/base/text.hpp"

namespace stoker::config {
namespace {

PluginUse use_of(const Value& table, const KeyPath& path) {
  const Section section = section_at(path);
  PluginUse use{section.plugin_kind, table["plugin"].text(), dotted(path), Value::table()};
  for (const auto& [key, value] : table.entries()) {
    if (find_option(section.options, key) == nullptr &&
        std::ranges::count(section.tables, key) == 0) {
      use.options.set(key, value);
    }
  }
  return use;
}

std::optional<std::uint64_t> optional_count(const Value& value) {
  return value.is(Value::Type::integer) ? std::optional(value.count()) : std::nullopt;
}

SetSettings set_of(const Value& data, const std::string& name) {
  const Value& table = data[name];
  const std::string source = table["split_from"].text_or(name);
  SetSettings set{
      name, use_of(data[source], {"data", source}), data["batch_size"].count(), std::nullopt, {}};
  if (source != name) {
    set.split_from = source;
    set.split_size = table["split_size"].real();
    set.use.origin = std::exchange(set.use.table, "data." + name);
  }
  if (table.has("subset")) {
    set.subset = table["subset"].real();
  }
  for (const auto& [key, transform] : table["transforms"].entries()) {
    set.transforms.push_back(
        {key, use_of(transform, {"data", name, "transforms", key}), transform["fields"].texts()});
  }
  set.drop_last = name == "train" && data["drop_last"].boolean();
  if (name != "train") {
    set.batch_size = data[name]["batch_size"].count_or(set.batch_size);
    set.limit = optional_count(data[name]["limit"]);
    set.every = parse_cadence(data[name]["every"].text()).value();
  }
  return set;
}

SignalAction signal_action_of(const Value& word) {
  if (word == Value("stop")) {
    return SignalAction::stop;
  }
  return word == Value("save") ? SignalAction::save : SignalAction::stacks;
}

CheckpointSettings checkpoint_of(const Value& table) {
  return {.every_steps = table["every_steps"].count(),
          .every_seconds = table["every_time"].real(),
          .keep_last = table["keep_last"].count(),
          .keep_best = table.has("best") ? table["keep_best"].count() : 0,
          .keep_every_steps = table["keep_every_steps"].count(),
          .snapshot_share = table["snapshot_share"].real(),
          .best_metric = table["best"]["metric"].text_or(""),
          .higher_is_better = table["best"]["mode"] == Value("max")};
}

}  // namespace

std::uint64_t most_skipped_samples(const Value& data) {
  return data["on_error"] == Value("skip") ? data["max_skipped_samples"].count() : 0;
}

std::optional<Cadence> parse_cadence(std::string_view text) {
  constexpr std::uint64_t longest = 1'000'000'000'000'000;
  text = trim(text);
  if (text == "end") {
    return Cadence{};
  }
  const std::size_t digits = std::min(text.find_first_not_of("0123456789"), text.size());
  const std::uint64_t count = digits == 0 ? 1 : parse_count(text.substr(0, digits)).value_or(0);
  const std::string_view unit = trim(text.substr(digits));
  const bool steps = unit == "step" || unit == "steps";
  if (count == 0 || count > longest || (!steps && unit != "epoch" && unit != "epochs")) {
    return std::nullopt;
  }
  return Cadence{steps ? Cadence::Unit::steps : Cadence::Unit::epochs, count};
}

bool is_set(std::string_view key, const Value& value) {
  return value.is(Value::Type::table) && find_option(section_at({"data"}).options, key) == nullptr;
}

std::vector<TrackerSettings> trackers_of(const Value& values) {
  std::vector<TrackerSettings> trackers;
  for (const auto& [name, table] : values["trackers"].entries()) {
    trackers.push_back({name, use_of(table, {"trackers", name}), table["flush_timeout"].real()});
    trackers.back().use.http = {table["proxy"].text_or(""), table["ca_bundle"].text_or(""),
                                table["timeout"].real()};
  }
  return trackers;
}

RuntimeSettings::RuntimeSettings(const Value& table)
    : device(table["device"].text()),
      ranks(static_cast<unsigned>(table["ranks"].count_or(1))),
      threads(static_cast<unsigned>(table["threads"].count_or(1))),
      max_restarts(table["max_restarts"].count()),
      spares(optional_count(table["spares"])),
      hang_seconds(table["hang_timeout"].real()),
      setup_seconds(table["setup_timeout"].real()),
      stop_grace_seconds(table["stop_grace"].real()),
      on_usr1(signal_action_of(table["on_usr1"])),
      on_usr2(signal_action_of(table["on_usr2"])),
      fork(table["fork"].text()),
      deterministic(table["deterministic"].boolean()) {}

SignalAction RuntimeSettings::action_of(int signal) const {
  if (signal == SIGUSR1 || signal == SIGUSR2) {
    return signal == SIGUSR1 ? on_usr1 : on_usr2;
  }
  return SignalAction::stop;
}

const PluginUse* Settings::use(std::uint32_t number) const {
  for (const SetSettings& set : sets) {
    for (const TransformSettings& transform : set.transforms) {
      if (transform.use.number == number) {
        return &transform.use;
      }
    }
    if (set.use.number == number) {
      return &set.use;
    }
  }
  if (model && model->number == number) {
    return &*model;
  }
  const auto hook = std::ranges::find(hooks, number, &PluginUse::number);
  return hook != hooks.end() ? &*hook : nullptr;
}

Settings::Settings(const Value& values)
    : name(values["name"].text()), seed(values["seed"].count()), runtime(values["runtime"]) {
  if (const Value& table = values["script"]; !table.is_null()) {
    script = {table["command"].texts(),
              table["directory"].text(),
              table["restart"] == Value(true),
              table["restart"] != Value(false),
              table["distributed"].boolean() || runtime.ranks > 1,
              table["loader"] == Value("stoker"),
              optional_count(values["runtime"]["threads"]),
              checkpoint_of(values["checkpoint"])};
    checkpoint = script->checkpoint;
    return;
  }
  std::uint32_t uses = 0;
  const Value& data = values["data"];
  for (const auto& [key, value] : data.entries()) {
    if (is_set(key, value)) {
      sets.emplace_back(set_of(data, key)).use.number = ++uses;
    }
  }
  shuffle = data["shuffle"].boolean();
  split_seed = data["split_seed"].count();
  for (const auto& [field, value] : data["pad"].entries()) {
    padding[field] = value.real();
  }
  batch_elements = data["batch_elements"].count_or(0);
  length_field = data["length_field"].text_or("");
  bucket_width = data["bucket_width"].real();
  weighs_classes = !data["class_weights"].is_null();
  for (const Value& weight : data["class_weights"].items()) {
    class_weights.push_back(weight.real());
  }
  workers = static_cast<unsigned>(data["workers"].count());
  prefetch = optional_count(data["prefetch"]);
  prefetch_bytes = data["prefetch_memory"].count();

  max_skipped_samples = most_skipped_samples(data);
  for (SetSettings& set : sets) {
    for (TransformSettings& transform : set.transforms) {
      transform.use.number = ++uses;
    }
  }
  if (!values.has("model")) {
    return;
  }

  model = use_of(values["model"], {"model"});
  model->number = ++uses;
  initial_weights = values["model"]["weights"].text_or("");
  for (const auto& [key, value] : values["hooks"].entries()) {
    hooks.emplace_back(use_of(value, {"hooks", key})).number = ++uses;
  }
  const Value& train = values["train"];
  epochs = train["epochs"].count_or(0);
  steps = train["steps"].count_or(0);
  steps_per_epoch = train["steps_per_epoch"].count_or(0);
  max_seconds = train["max_time"].real();
  log_every = train["log_every"].count();
  micro_batches = static_cast<std::uint32_t>(train["micro_batches"].count());
  sanity_check = train["sanity_check"].boolean();
  max_skipped_steps =
      train["on_nonfinite"] == Value("skip") ? train["max_skipped_steps"].count() : 0;
  checkpoint = checkpoint_of(values["checkpoint"]);
}

}  // namespace stoker::config
