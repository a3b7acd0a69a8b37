#include <fmt/core.h>

#include <algorithm>

#include "base/text.hpp"
#include "cli/commands.hpp"
#include "cli/output.hpp"
#include "cli/probing.hpp"
#include "cli/reference.hpp"
#include "plugin/discovery.hpp"

namespace stoker::cli {

int plugins_command(const Arguments& arguments, supervisor::Surroundings& surroundings) {
  const plugin::SearchPath search(arguments.plugin_path);
  Probing probing(surroundings);
  probe::Client& probe = probing.client();
  if (!arguments.target.empty()) {
    for (const config::PluginInfo& info : probe.describe(search.find(arguments.target))) {
      print(printable(plugin_text(info)));
    }
    return 0;
  }

  std::vector<config::PluginInfo> plugins;
  for (const std::string& name : search.names()) {
    try {
      const std::vector<config::PluginInfo> described = probe.describe(search.find(name));
      plugins.insert(plugins.end(), described.begin(), described.end());
    } catch (const Failure& failure) {
      surroundings.console.show(link::log_record("warning", failure.what()));
    }
  }
  std::sort(plugins.begin(), plugins.end(), [](const auto& a, const auto& b) {
    return std::tie(a.kind, a.name) < std::tie(b.kind, b.name);
  });
  if (arguments.markdown) {
    print(printable(reference_markdown(plugins)));
    return 0;
  }
  for (const config::PluginInfo& info : plugins) {
    print(printable(fmt::format("{:<9} {:<19} {}\n", info.kind, info.name, info.help)));
  }
  return 0;
}

}  // namespace stoker::cli
