#pragma once

#include <fmt/core.h>

#include <string>
#include <vector>

#include "config/config.hpp"
#include "host/plugin/discovery.hpp"
#include "launch/probe/client.hpp"

namespace stoker::launch {

// Answers the config's questions about plugins, and remembers which were used.
class PluginFinder {
 public:
  explicit PluginFinder(probe::Client& probe) : probe_(&probe) {}

  void describe(std::vector<config::PluginInfo>& plugins,
                const std::vector<std::string>& plugin_path) {
    const plugin::SearchPath search(plugin_path);
    for (config::PluginInfo& wanted : plugins) {
      try {
        const os::Path library = search.find(wanted.name);
        wanted = pick(probe_->describe(library), wanted);
        found_.set(wanted.name,
                   Value::table({{"library", wanted.library}, {"version", wanted.version}}));
        if (wanted.needs_python) {
          in_python_.set(wanted.name, true);
        }
        if (search.is_from_environment(library.parent_path())) {
          folders_from_environment_.set(library.parent_path().string(), true);
        }
      } catch (const Failure& failure) {
        wanted.error = failure.what();
      }
    }
  }

  const Value& found() const { return found_; }
  // Returns null if no plugin needs Python.
  const Value& in_python() const { return in_python_; }

  // Extends plugin_path, so that the run's config.toml works without STOKER_PLUGIN_PATH.
  void add_folders_to(config::Config& config) const {
    Value folders = config.value("plugin_path");
    for (const auto& folder : folders_from_environment_.entries()) {
      folders.push(folder.key);
    }
    config.set("plugin_path", folders);
  }

 private:
  static config::PluginInfo pick(const std::vector<config::PluginInfo>& offered,
                                 const config::PluginInfo& wanted) {
    for (const config::PluginInfo& info : offered) {
      if (info.kind == wanted.kind) {
        return info;
      }
    }
    throw bad_input(
        fmt::format("the plugin '{}' is a {}, not a {}; `stoker plugins` lists each kind",
                    wanted.name, offered.front().kind, wanted.kind));
  }

  probe::Client* probe_;
  Value found_ = Value::table();
  Value in_python_;
  Value folders_from_environment_;
};

}  // namespace stoker::launch
