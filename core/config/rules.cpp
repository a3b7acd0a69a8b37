#include "config/rules.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "config/settings.hpp"
#include "foundation/base/text.hpp"

namespace stoker::config {
namespace {

bool is_cadence(const Setting& setting) {
  return setting.table.size() == 2 && setting.table.front() == "data" &&
         setting.table.back() != "train" && setting.option.name == "every";
}

void require_table(const Node& root, const KeyPath& path, std::string_view example,
                   Problems& problems) {
  if (root.find(path) != nullptr) {
    return;
  }
  std::vector<std::string> siblings;
  if (const Node* parent = root.find(KeyPath(path.begin(), path.end() - 1))) {
    for (const Node& node : parent->children) {
      siblings.push_back(node.key);
    }
  }
  if (const auto misspelt = closest(path.back(), siblings)) {
    KeyPath written = path;
    written.back() = *misspelt;
    problems.add(root.find(written)->origin.place,
                 fmt::format("there is no [{0}]; did you mean [{0}] for [{1}]?", dotted(path),
                             dotted(written)));
  } else {
    problems.add(root.origin.place,
                 fmt::format(R"(there is no [{}]; add it, with a line such as plugin = "{}")",
                             dotted(path), example));
  }
}

void settle_length(Config& config, const Node& root, Problems& problems) {
  const Node* epochs = root.find(KeyPath{"train", "epochs"});
  const Node* steps = root.find(KeyPath{"train", "steps"});
  if (epochs == nullptr && steps == nullptr) {
    problems.add(root.find("train")->origin.place,
                 "the run has no length; set train.epochs or train.steps");
  } else if (epochs != nullptr && steps != nullptr && epochs->origin.layer == steps->origin.layer) {
    problems.add(steps->origin.place, "train.epochs and train.steps are both set; keep one");
  } else if (epochs != nullptr && steps != nullptr) {
    config.set(epochs->origin.layer < steps->origin.layer ? "train.epochs" : "train.steps",
               Value());
  }
}

// Infers `mode` from `metric`, in a table that has both options.
void settle_mode(Config& config, const Node& root, const KeyPath& path, Problems& problems) {
  const std::string table = dotted(path);
  const std::string metric = config.value(table + ".metric").text_or("");
  if (metric.empty() || root.find(appended(path, "mode")) != nullptr) {
    return;
  }
  if (metric.ends_with("loss") || metric.ends_with("accuracy")) {
    config.set(table + ".mode", metric.ends_with("loss") ? "min" : "max");
  } else {
    problems.add(
        config.place_of(table, "metric"),
        fmt::format(R"(say which {} is best: set {}.mode to "min" or "max")", metric, table));
  }
}

void settle_split(Config& config, const std::string& table, Problems& problems) {
  const std::string source = config.value(table + ".split_from").text_or("");
  const bool has_size = !config.value(table + ".split_size").is_null();
  if (source.empty()) {
    if (has_size || config.value(table + ".split_from") == Value("")) {
      problems.add(
          config.place_of(table, "split_size"),
          fmt::format(R"({0} isn't split from any set; set {0}.split_from = "train")", table));
    }
  } else if (!config.value(table + ".plugin").is_null()) {
    problems.add(config.place_of(table, "split_from"),
                 fmt::format("{} has both a plugin and split_from; keep one", table));
  } else if (config.value("data." + source + ".plugin").is_null()) {
    problems.add(
        config.place_of(table, "split_from"),
        fmt::format(R"({}.split_from is "{}", which is no set with a plugin; name one, as "train")",
                    table, source));
  } else if (!has_size) {
    config.set(table + ".split_size", 0.1);
  }
}

void settle_budget(Config& config, Problems& problems) {
  constexpr int bound_with_budget = 65536;
  if (config.value("data.batch_elements").is_null()) {
    return;
  }
  if (config.find("data.batch_size")->origin.layer == 0) {
    config.set("data.batch_size", bound_with_budget);
  }
  if (!config.value("data.class_weights").is_null()) {
    problems.add(
        config.place_of("data", "batch_elements"),
        "data.batch_elements and data.class_weights would both decide the order; keep one");
  }
}

void check_metric(const Setting& setting, const std::string& metric,
                  const std::vector<std::string>& sets, const std::vector<std::string>& reported,
                  Problems& problems) {
  const std::size_t slash = metric.find('/');
  const std::string name = metric.substr(slash + 1);
  const bool set_known = slash != std::string::npos &&
                         std::count(sets.begin(), sets.end(), metric.substr(0, slash)) > 0;
  if (set_known && (reported.empty() || std::count(reported.begin(), reported.end(), name) > 0)) {
    return;
  }
  std::vector<std::string> known;
  for (const std::string& set : sets) {
    for (const std::string& each : reported.empty() ? std::vector{name} : reported) {
      known.push_back(fmt::format("{}/{}", set, each));
    }
  }
  const auto meant = closest(metric, known);
  std::string cure =
      meant ? fmt::format(R"(did you mean "{}"?)", *meant) : "choose from " + join(known, ", ");
  cure = known.empty() ? "add an evaluation set, such as [data.valid]" : cure;
  problems.add(setting.origin.place, fmt::format(R"({} is "{}", which no evaluation gives; {})",
                                                 setting.key(), metric, cure));
}

void check_kept_steps(const Config& config, Problems& problems) {
  const std::uint64_t kept = config.value("checkpoint.keep_every_steps").count_or(0);
  if (const std::uint64_t saved = config.value("checkpoint.every_steps").count_or(1);
      kept > 0 && (saved == 0 || kept % saved != 0)) {
    problems.add(config.place_of("checkpoint", "keep_every_steps"),
                 "checkpoint.keep_every_steps chooses among the checkpoints of "
                 "checkpoint.every_steps; set that to a divisor of it");
  }
}

void settle_script(Config& config, Problems& problems) {
  check_kept_steps(config, problems);
  if (!config.value("checkpoint.best.metric").is_null()) {
    problems.add(config.place_of("checkpoint.best", "metric"),
                 "checkpoint.best has no effect on a script, which evaluates by itself; remove it");
  }
  if (const Value& command = config.value("script.command");
      !command.is_null() && (command.items().empty() || command.items().front() == Value(""))) {
    problems.add(config.place_of("script", "command"),
                 R"(script.command names no program; write it as ["python", "train.py"])");
  }
  if (config.value("runtime.deterministic") == Value(true)) {
    problems.add(config.place_of("runtime", "deterministic"),
                 "runtime.deterministic has no effect on a script; remove it, and call "
                 "torch.use_deterministic_algorithms(True) in the script");
  }
  // The stored config always has runtime.ranks, so a resume could not tell whether it was given.
  if (config.value("script.distributed").is_null()) {
    config.set("script.distributed", config.find("runtime.ranks")->origin.layer > 0);
  }
}

bool is_fractional_count(const Setting& setting) {
  return setting.table.size() == 2 && setting.table.front() == "data" &&
         (setting.option.name == "subset" || setting.option.name == "split_size") &&
         setting.value.is(Value::Type::real) && setting.value.real() > 1 &&
         setting.value.real() != std::floor(setting.value.real());
}

}  // namespace

void apply_rules(Config& config, const Node& root, Purpose purpose, Problems& problems) {
  settle_mode(config, root, {"sweep"}, problems);
  if (purpose == Purpose::trackers_only || purpose == Purpose::sweep_only) {
    return;
  }
  if (const Node* script = root.find("script")) {
    if (purpose == Purpose::data_only) {
      problems.add(script->origin.place,
                   "a script loads its own data, so there is no [data] to read");
    } else if (script->is_table() && config.find("runtime.ranks") != nullptr) {
      settle_script(config, problems);
    }
    return;
  }
  require_table(root, {"data", "train"}, "synthetic", problems);
  settle_budget(config, problems);
  for (const Setting& setting : config.settings()) {
    if (is_fractional_count(setting)) {
      problems.add(
          setting.origin.place,
          fmt::format("{} must be a share of at most 1, or a whole number of samples, not {}",
                      setting.key(), setting.value.real()));
    }
    if (is_cadence(setting)) {
      settle_split(config, dotted(setting.table), problems);
    }
    if (is_cadence(setting) && !setting.value.is_null() && !parse_cadence(setting.value.text())) {
      problems.add(setting.origin.place,
                   fmt::format(R"({} must be like "1 epoch", "2000 steps" or "end", not "{}")",
                               setting.key(), setting.value.text()));
    }
  }
  if (purpose == Purpose::data_only) {
    return;
  }
  require_table(root, {"model"}, "mlp", problems);
  settle_length(config, root, problems);
  settle_mode(config, root, {"checkpoint", "best"}, problems);
  check_kept_steps(config, problems);
  check_metric_names(config, {}, problems);
}

void check_metric_names(const Config& config, const std::vector<std::string>& reported,
                        Problems& problems) {
  std::vector<std::string> sets;
  for (const Setting& setting : config.settings()) {
    if (is_cadence(setting)) {
      sets.push_back(setting.table.back());
    }
  }
  for (const Setting& setting : config.settings()) {
    if (setting.option.type != OptionType::metric || setting.value.is_null()) {
      continue;
    }
    std::vector<Value> metrics =
        setting.value.is(Value::Type::text) ? std::vector{setting.value} : setting.value.items();
    for (const auto& entry : setting.value.entries()) {
      metrics.push_back(entry.value);
    }
    for (const Value& metric : metrics) {
      check_metric(setting, metric.text(), sets, reported, problems);
    }
  }
}

}  // namespace stoker::config
