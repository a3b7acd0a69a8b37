#include "cli/syntax/commands.hpp"
#include "cli/syntax/installed_parts.hpp"

namespace stoker::syntax {
namespace {

void add_plugin_path(CLI::App& command, Arguments& arguments) {
  command.add_option("--path", arguments.plugin_path, "An extra folder to search for plugins")
      ->type_name("DIR")
      ->allow_extra_args(false);
}

}  // namespace

void add_author_commands(CLI::App& app, Arguments& arguments) {
  CLI::App& plugins =
      *app.add_subcommand("plugins",
                          "List the plugins, show a plugin's options, or test a config's plugins")
           ->footer(
               "Plugins are found in the install's own folder, and in "
               "STOKER_PLUGIN_PATH.\nExample: stoker plugins mlp");
  CLI::Option* name = plugins.add_option("PLUGIN", arguments.target, "A plugin's name");
  add_plugin_path(plugins, arguments);
  plugins
      .add_flag("--markdown", arguments.markdown,
                "Print the reference of all config keys, as Markdown")
      ->excludes(name);
  CLI::App& test = add_config_command(
      plugins, arguments, "test", "Test that a config's plugins follow the plugin contract",
      "It reads some samples many times, trains for 40 steps three times, and replays a made-up "
      "run\n"
      "to each tracker, all in a temporary folder. Exits with 1 if a check fails.");
  test.add_flag("--online", arguments.online, "Let trackers send made-up runs to their servers");
  test.add_flag("--json", arguments.json, "Print one JSON object");

  CLI::App& start = *app.add_subcommand("new", "Write a plugin's project, or a commented config")
                         ->footer(
                             "The new project or config runs without edits.\n"
                             "Example: stoker new dataset rings --lang python");
  start.add_option("KIND", arguments.kind, "What to write")
      ->required()
      ->check(CLI::IsMember({"dataset", "transform", "model", "hook", "tracker", "experiment"}));
  start.add_option("NAME", arguments.target, "The name of the new plugin or config")->required();
  start.add_option("--lang", arguments.language, "A plugin's language; by default cpp")
      ->check(CLI::IsMember({"cpp", "c", "python", "libtorch"}));
  add_out(start, arguments, "DIR",
          "The output folder; by default NAME, or the current folder for a config");
}

void add_install_commands(CLI::App& app, Arguments& arguments) {
  std::vector<std::string> parts;
  parts.reserve(installed_parts.size());
  for (const InstalledPart& part : installed_parts) {
    parts.emplace_back(part.name);
  }
  app.add_subcommand("paths", "Show where this install keeps its headers, examples and docs")
      ->footer("Example: c++ -I\"$(stoker paths include)\" ...")
      ->add_option("PART", arguments.target, "Print only the path of this part")
      ->check(CLI::IsMember(parts));
  add_plugin_path(*app.add_subcommand("schema", "Print the config's JSON Schema, for an editor")
                       ->footer("Example: stoker schema --path build > schema.json"),
                  arguments);
  app.add_subcommand("completion", "Print a shell's completion script")
      ->footer("Example: eval \"$(stoker completion bash)\"")
      ->add_option("SHELL", arguments.target, "The shell")
      ->required()
      ->check(CLI::IsMember({"bash", "zsh", "fish"}));
}

}  // namespace stoker::syntax
