#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>

#include "link/child.hpp"
#include "plugin/cache.hpp"
#include "plugin/logbook.hpp"

namespace stoker::plugin {

// The key of the random stream that the seed gives to one purpose. Stored runs depend on the
// labels.
std::uint64_t stream_key(std::uint64_t seed, const std::string& label);

stoker_task task_of(const link::Job& job);

struct EarlyFinish {
  std::string table;  // of the plugin that asked
  std::string reason;
  std::uint64_t step = 0;  // the last

  STOKER_MEMBERS(table, reason, step)
};

// What one process offers to all of its plugins.
struct Services {
  Services(link::Child& child, const link::Job& job, Cache::Role cache_role);

  // As stoker_host.look_at.
  bool look_at(const std::string& table, std::uint64_t index) const;

  link::Child* child;
  link::Post* post;
  Value libraries;  // paths, by plugin
  Value in_python;  // plugins, as a table's keys
  std::uint64_t seed;
  unsigned ranks;
  bool may_pack;
  DLDevice device;
  bool deterministic;
  stoker_task task;
  Value prepared;  // texts, by table
  Value hazards;   // by table, the samples that have crashed or hung a probe
  Cache cache;
  Logbook logbook;
  std::atomic<double> retry_after_seconds = 0;  // as the last HTTP answer said
  std::set<std::string> started;                // plugins that have had their process_start
  std::atomic<bool> muted = false;              // while repeating what the probe has said already
  std::optional<EarlyFinish> early_finish;
  // These three are for `stoker plugins test`.
  Value audited;  // kinds of plugin, as a table's keys
  bool is_offline = false;
  std::atomic<bool> has_wanted_network = false;
  std::map<std::string, const void*, std::less<>> rank_extensions;  // for models and hooks
};

}  // namespace stoker::plugin
