// The commands that print what an install holds.
#include <fmt/core.h>

#include <map>

#include "cli/commands/commands.hpp"
#include "cli/syntax/installed_parts.hpp"
#include "foundation/os/install.hpp"
#include "foundation/printing/output.hpp"

namespace stoker::cli {

int paths_command(const Arguments& arguments) {
  for (const auto& [name, path] : syntax::installed_parts) {
    if (arguments.target.empty()) {
      print(fmt::format("{:<10} {}\n", name, os::prefix_path(path)));
    } else if (arguments.target == name) {
      print(os::prefix_path(path) + "\n");
    }
  }
  return 0;
}

int completion_command(const Arguments& arguments) {
  const std::map<std::string, std::string> scripts{
      {"bash", "share/bash-completion/completions/stoker"},
      {"zsh", "share/zsh/site-functions/_stoker"},
      {"fish", "share/fish/vendor_completions.d/stoker.fish"}};
  print(os::read_file(os::prefix_path(scripts.at(arguments.target))));
  return 0;
}

}  // namespace stoker::cli
