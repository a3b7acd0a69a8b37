#include "launch/preflight/catalogue.hpp"

#include <algorithm>

#include "host/plugin/discovery.hpp"

namespace stoker::launch {

std::vector<config::PluginInfo> describe_all(const std::vector<std::string>& plugin_path,
                                             ProbeSession& session) {
  const plugin::SearchPath search(plugin_path);
  std::vector<config::PluginInfo> plugins;
  for (const std::string& name : search.names()) {
    try {
      const std::vector<config::PluginInfo> described =
          session.client().describe(search.find(name));
      plugins.insert(plugins.end(), described.begin(), described.end());
    } catch (const Failure& failure) {
      session.note(ipc::log_record("warning", failure.what()));
    }
  }
  std::sort(plugins.begin(), plugins.end(), [](const auto& a, const auto& b) {
    return std::tie(a.kind, a.name) < std::tie(b.kind, b.name);
  });
  return plugins;
}

}  // namespace stoker::launch
