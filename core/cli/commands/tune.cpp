#include <fmt/core.h>

#include "cli/commands/commands.hpp"
#include "tools/tune/tuner.hpp"

namespace stoker::cli {

int tune_command(const Arguments& arguments, supervisor::Context& context) {
  const os::Path out = arguments.out;
  std::error_code absent;
  if (std::filesystem::equivalent(out, arguments.target, absent)) {
    throw bad_input("the new config extends the given one, so --out must name another file");
  }
  if (std::filesystem::is_directory(out, absent) || (os::exists(out) && !arguments.force)) {
    throw bad_input(fmt::format("{} exists; choose another file, or add --force", out.string()));
  }
  os::make_folders(std::filesystem::absolute(out).parent_path());
  tune::tune({arguments.target, arguments.overrides, out, arguments.mixed_precision}, context);
  return 0;
}

}  // namespace stoker::cli
