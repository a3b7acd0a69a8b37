#include <fmt/core.h>

#include "base/text.hpp"
#include "cli/catalogue.hpp"
#include "cli/commands.hpp"
#include "cli/output.hpp"
#include "cli/reference.hpp"
#include "plugin/discovery.hpp"

namespace stoker::cli {

int plugins_command(const Arguments& arguments, supervisor::Surroundings& surroundings) {
  Probing probing(surroundings);
  if (!arguments.target.empty()) {
    const os::Path library = plugin::SearchPath(arguments.plugin_path).find(arguments.target);
    for (const config::PluginInfo& info : probing.client().describe(library)) {
      print(printable(plugin_text(info)));
    }
    return 0;
  }

  const std::vector<config::PluginInfo> plugins = describe_all(arguments.plugin_path, probing);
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
