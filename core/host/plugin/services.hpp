#pragma once

#include <stoker/abi/http.h>

#include <atomic>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>

#include "config/settings.hpp"
#include "host/plugin/cache.hpp"
#include "host/plugin/plugin_log.hpp"
#include "ipc/child.hpp"

namespace stoker::plugin {

// Returns the key of the seed's random stream for one purpose. Stored runs depend on the labels.
std::uint64_t stream_key(std::uint64_t seed, const std::string& label);

stoker_task task_of(const ipc::Job& job);

struct EarlyFinish {
  std::string table;  // the table of the plugin that asked
  std::string reason;
  std::uint64_t step = 0;  // the run's last step

  STOKER_MEMBERS(table, reason, step)
};

// What one process offers to all of its plugins.
struct Services {
  Services(ipc::Child& child, const ipc::Job& job, Cache::Role cache_role);

  // Implements stoker_host.look_at.
  bool look_at(const std::string& table, std::uint64_t index) const;

  ipc::Child* child;
  ipc::ThreadStatus* thread_status;
  Value in_python;  // the plugins that need the interpreter, as a table's keys
  std::string interpreter;
  std::uint64_t seed;
  unsigned ranks;
  bool takes_packed;  // as the model says
  DLDevice device;
  bool deterministic;
  stoker_task task;
  Value prepared;  // each table's result of `prepare`
  Value hazards;   // by table, the samples that have crashed or hung a probe
  Cache cache;
  PluginLog plugin_log;
  std::atomic<double> retry_after_seconds = 0;  // from the last HTTP response
  std::set<std::string> started;                // plugins that have had their process_start
  std::atomic<bool> muted = false;              // set while plugins repeat what the probe logged
  std::optional<EarlyFinish> early_finish;
  // Every plugin's function tables come from here.
  std::function<stoker_plugin(const config::PluginUse&)> load;
  const stoker_http* http = nullptr;  // replaces the host's own client
  std::map<std::string, const void*, std::less<>> rank_extensions;  // for models and hooks
};

}  // namespace stoker::plugin
