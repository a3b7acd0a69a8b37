#include <fmt/core.h>

#include "cli/commands/commands.hpp"
#include "config/option_docs.hpp"
#include "foundation/base/text.hpp"
#include "foundation/printing/output.hpp"
#include "host/plugin/discovery.hpp"
#include "launch/preflight/catalogue.hpp"

namespace stoker::cli {

int plugins_command(const Arguments& arguments, supervisor::Context& context) {
  launch::ProbeSession session(context);
  if (!arguments.target.empty()) {
    const os::Path library = plugin::SearchPath(arguments.plugin_path).find(arguments.target);
    for (const config::PluginInfo& info : session.client().describe(library)) {
      print(printable(config::plugin_text(info)));
    }
    return 0;
  }

  const std::vector<config::PluginInfo> plugins =
      launch::describe_all(arguments.plugin_path, session);
  if (arguments.markdown) {
    print(printable(config::reference_markdown(plugins)));
    return 0;
  }
  for (const config::PluginInfo& info : plugins) {
    print(printable(fmt::format("{:<9} {:<19} {}\n", info.kind, info.name, info.help)));
  }
  return 0;
}

}  // namespace stoker::cli
