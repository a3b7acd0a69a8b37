// A checked config, in the types that the core works with.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "foundation/base/value.hpp"

namespace stoker::config {

struct Cadence {
  enum class Unit { steps, epochs, end };
  Unit unit = Unit::end;
  std::uint64_t count = 1;
};

// Parses text such as "1 epoch", "2000 steps" or "end".
std::optional<Cadence> parse_cadence(std::string_view text);

struct HttpSettings {
  std::string proxy;
  std::string ca_bundle;
  double timeout_seconds = 30;
};

// A config table that names a plugin.
struct PluginUse {
  std::string kind;
  std::string plugin;
  std::string table;         // "data.train"
  Value options;             // without the core's keys
  std::uint32_t number = 0;  // from 1, among the config's datasets, transforms, model and hooks
  HttpSettings http{};
  std::string origin{};  // for a split set, the table that declares its dataset
};

struct TransformSettings {
  std::string name;
  PluginUse use;
  std::vector<std::string> fields;
};

struct SetSettings {
  std::string name;
  PluginUse use;
  std::uint64_t batch_size = 1;
  std::optional<std::uint64_t> limit;
  Cadence every;
  bool drop_last = false;
  std::vector<TransformSettings> transforms{};
  std::string split_from{};
  // For split_size and subset, a value up to 1 is a fraction, and a larger value is a count.
  double split_size = 0;
  std::optional<double> subset{};

  // Returns the name of the set whose table declares this set's dataset.
  const std::string& source() const { return split_from.empty() ? name : split_from; }
};

// Says whether an entry of [data] is a set, and not an option.
bool is_set(std::string_view key, const Value& value);

// The top-level key `mirror` adds a tracker of this name, which copies the run's folder.
inline constexpr const char* mirror_name = "mirror";
inline constexpr const char* mirror_plugin = "run_mirror";

struct TrackerSettings {
  std::string name;
  PluginUse use;
  double flush_seconds = 0;
};

// `values` comes from Config::values().
std::vector<TrackerSettings> trackers_of(const Value& values);

struct CheckpointSettings {
  std::uint64_t every_steps = 0;
  double every_seconds = 0;
  std::uint64_t keep_last = 1;
  std::uint64_t keep_best = 0;  // 0 without a best metric
  std::uint64_t keep_every_steps = 0;
  double snapshot_share = 0;
  std::string best_metric;
  bool higher_is_better = false;
};

enum class SignalAction { stop, save, stacks };

struct RuntimeSettings {
  std::string device;
  unsigned ranks = 1;
  unsigned threads = 1;
  std::uint64_t max_restarts = 0;
  std::optional<std::uint64_t> spares;  // nothing for "auto"
  double hang_seconds = 0;
  double setup_seconds = 0;
  double stop_grace_seconds = 0;
  SignalAction on_usr1 = SignalAction::stop;
  SignalAction on_usr2 = SignalAction::stop;
  std::string fork;
  bool deterministic = false;

  explicit RuntimeSettings(const Value& table);
  SignalAction action_of(int signal) const;
};

struct ScriptSettings {
  std::vector<std::string> command;
  std::string directory;
  bool restarts = false;                 // it resumes by itself
  bool may_restart = false;              // if Stoker can resume it
  bool is_distributed = false;           // it gets all of torchrun's variables
  bool uses_our_loaders = false;         // its DataLoaders are Stoker's
  std::optional<std::uint64_t> threads;  // nothing leaves the choice to the script
  CheckpointSettings checkpoint;
};

struct Settings {
  // `values` comes from Config::values(), after "auto" is resolved for ranks, device, threads and
  // workers. If the config's purpose leaves a table out, its keys keep the defaults below.
  explicit Settings(const Value& values);

  // Returns null if no plugin table has that number.
  const PluginUse* use(std::uint32_t number) const;

  std::string name;
  std::uint64_t seed = 0;

  std::vector<SetSettings> sets;  // "train" first
  bool shuffle = true;
  std::uint64_t split_seed = 0;
  std::map<std::string, double> padding;  // by field
  std::uint64_t batch_elements = 0;       // 0 without a budget
  double bucket_width = 0;
  std::string length_field;
  bool weighs_classes = false;
  std::vector<double> class_weights;  // empty means balanced classes
  unsigned workers = 0;
  std::optional<std::uint64_t> prefetch;
  std::uint64_t prefetch_bytes = 0;
  std::uint64_t max_skipped_samples = 0;

  std::optional<PluginUse> model;
  std::string initial_weights;  // a file; "" for none
  std::vector<PluginUse> hooks;

  // The next four limits are 0 if unset.
  std::uint64_t epochs = 0;
  std::uint64_t steps = 0;
  std::uint64_t steps_per_epoch = 0;
  double max_seconds = 0;
  std::uint64_t log_every = 1;
  std::uint32_t micro_batches = 1;
  bool sanity_check = false;
  std::uint64_t max_skipped_steps = 0;  // 0 unless non-finite updates are skipped

  CheckpointSettings checkpoint;
  RuntimeSettings runtime;

  // With a script, only the name, the seed and `runtime` apply.
  std::optional<ScriptSettings> script;
};

// Returns the limit from the table [data], or 0 unless bad samples are skipped.
std::uint64_t most_skipped_samples(const Value& data);

}  // namespace stoker::config
