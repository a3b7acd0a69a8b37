#include "cli/syntax/commands.hpp"

namespace stoker::syntax {

void add_overrides(CLI::App& command, Arguments& arguments) {
  command
      .add_option("OVERRIDES", arguments.overrides,
                  "Config overrides, such as model.lr=0.01 or 'model.hidden=[64, 32]'")
      ->type_name("KEY=VALUE");
}

CLI::Option* add_out(CLI::App& command, Arguments& arguments, const char* type,
                     const char* description) {
  // An unset variable in a job's script must not pass for the default.
  const auto refuse_empty = [](const std::string& path) -> std::string {
    return path.empty() ? "the path is empty; give one, or leave out --out" : "";
  };
  return command.add_option("--out", arguments.out, description)
      ->type_name(type)
      ->check(refuse_empty);
}

CLI::App& add_config_command(CLI::App& app, Arguments& arguments, const char* name,
                             const char* description, const std::string& footer) {
  CLI::App& command = *app.add_subcommand(name, description)->footer(footer);
  command.add_option("CONFIG", arguments.target, "A TOML file, or example:NAME")->required();
  add_overrides(command, arguments);
  return command;
}

CLI::App& add_folder_command(CLI::App& app, Arguments& arguments, const char* name,
                             const char* description, const std::string& footer) {
  CLI::App& command = *app.add_subcommand(name, description)->footer(footer);
  command.add_option("DIR", arguments.target, "A run's folder")->required();
  return command;
}

}  // namespace stoker::syntax
