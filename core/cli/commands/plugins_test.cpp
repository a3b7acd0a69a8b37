#include "cli/commands/commands.hpp"
#include "foundation/base/json.hpp"
#include "foundation/base/text.hpp"
#include "foundation/printing/output.hpp"
#include "tools/plugin_test/driver/tester.hpp"

namespace stoker::cli {

int plugins_test_command(const Arguments& arguments, supervisor::Context& context) {
  const plugin_test::Findings findings =
      plugin_test::test_plugins(context, arguments.target, arguments.overrides, arguments.online);
  context.heartbeat.begin("printing", {});
  context.console.finish();
  std::string shown =
      arguments.json ? to_json(findings.to_value()) + "\n" : printable(findings.text());
  context.secrets.hide_in(shown);
  print(shown);
  return findings.has_passed() ? 0 : 1;
}

}  // namespace stoker::cli
