#include "cli/arguments.hpp"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <iostream>

#include "base/text.hpp"
#include "base/version.hpp"
#include "cli/paths.hpp"

namespace stoker::cli {
namespace {

constexpr const char* exit_statuses =
    "Exit status: 0 completed; 1 failed; 2 bad usage, config or input, found before the first "
    "step;\n"
    "128+N stopped by signal N, with a checkpoint saved.";

void add_overrides(CLI::App& command, Arguments& arguments) {
  command
      .add_option("OVERRIDES", arguments.overrides,
                  "Overrides, as model.lr=0.01 or 'model.hidden=[64, 32]'")
      ->type_name("KEY=VALUE");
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

void add_debugging(CLI::App& command, Arguments& arguments) {
  command.add_flag("--debug", arguments.debug,
                   "No watchdog, loaders or restarts; rank 0 gets the terminal");
  command
      .add_option("--debugger", arguments.debugger,
                  "Implies --debug, and starts rank 0 under this, as 'gdb --args' or valgrind")
      ->type_name("COMMAND");
}

void add_destination(CLI::App& command, Arguments& arguments) {
  CLI::Option* out =
      command
          .add_option("--out", arguments.out, "The run's folder; by default a new one under runs/")
          ->type_name("DIR");
  command
      .add_flag("--resume", arguments.resume,
                "Continue the run in --out, or start it if there is none")
      ->needs(out);
}

void add_machine_commands(CLI::App& app, Arguments& arguments) {
  CLI::App& submit = add_config_command(
      app, arguments, "submit", "Check a config, and run it as a Slurm job",
      "Its [slurm] table says what to ask for. Before the time limit the run saves, and the job "
      "is\n"
      "queued again; a run that fails is not.\n"
      "Example: stoker submit example:fashion_mlp slurm.nodes=2 slurm.time=4h");
  add_destination(submit, arguments);
  submit.add_flag("--dry-run", arguments.dry_run, "Print the batch script, and change nothing");

  CLI::App& doctor =
      *app.add_subcommand("doctor", "Show what this machine has, and test its GPUs and collectives")
           ->footer("Exits with 1 if a test fails.");
  doctor
      .add_option("--device", arguments.device,
                  "What to test beside the CPU; by default the GPUs, if there are any")
      ->check(CLI::IsMember({"auto", "cpu", "cuda", "simulated"}));
  doctor.add_flag("--json", arguments.json, "Print one JSON object");
}

void add_commands(CLI::App& app, Arguments& arguments) {
  CLI::App& run = add_config_command(
      app, arguments, "run", "Train as a config says",
      std::string("Ctrl-C saves and stops; a second one ends the run at once.\n"
                  "Example: stoker run example:fashion_mlp train.epochs=10 --out runs/longer\n\n") +
          exit_statuses);
  add_destination(run, arguments);
  add_debugging(run, arguments);

  CLI::App& resume = add_folder_command(
      app, arguments, "resume", "Continue a run from its newest valid checkpoint",
      std::string("Overrides that would not fit the checkpoint are refused.\n"
                  "Example: stoker resume runs/longer train.epochs=20\n\n") +
          exit_statuses);
  add_overrides(resume, arguments);
  add_debugging(resume, arguments);

  add_config_command(app, arguments, "check",
                     "Check a config and its data without training, and print it resolved",
                     "Exits with 2, listing every problem, if the config would not run.")
      .add_flag("--online", arguments.online, "Try the trackers' servers and credentials too");

  add_folder_command(
      app, arguments, "status", "Show a run's state, progress and processes",
      "The state is running, completed, stopped or failed. A run that was killed counts as failed.")
      .add_flag("--json", arguments.json, "Print one JSON object");

  add_folder_command(
      app, arguments, "metrics", "Print a run's metrics as rows of step, name and value",
      "Values are at full precision. Steps that were redone after a restart appear once.\n"
      "Example: stoker metrics runs/longer | grep valid/accuracy")
      .add_option("--format", arguments.format, "csv (the default) or jsonl")
      ->check(CLI::IsMember({"csv", "jsonl"}));

  add_folder_command(
      app, arguments, "stop", "Make a run save and stop, and wait until it has",
      "The run exits as after SIGTERM. It works from any machine that shares the folder,\n"
      "for the run's owner alone. Exits with 1 if the run has failed.");

  add_folder_command(
      app, arguments, "stacks", "Print the stack of every thread of a live run",
      "The run goes on. It works from any machine that shares the folder, for the run's\n"
      "owner alone, and needs no debugger.");

  add_overrides(add_folder_command(
                    app, arguments, "sync", "Deliver what a run's trackers have not yet received",
                    "It needs only the folder, so it works on another machine too. Overrides may "
                    "add a tracker.\n"
                    "Exits with 1 if something is still missing.\n"
                    "Example: stoker sync runs/longer trackers.mlflow.uri=http://127.0.0.1:5000"),
                arguments);

  add_config_command(app, arguments, "bench",
                     "Measure how fast the training data is delivered, without a model",
                     "After one epoch of warm-up, it reads whole epochs for at least a second.\n"
                     "Example: stoker bench example:fashion_mlp data.workers=2")
      .add_flag("--json", arguments.json, "Print one JSON object");
}

void add_plugin_path(CLI::App& command, Arguments& arguments) {
  command.add_option("--path", arguments.plugin_path, "A further folder of plugins")
      ->type_name("DIR")
      ->allow_extra_args(false);
}

void add_author_commands(CLI::App& app, Arguments& arguments) {
  CLI::App& plugins =
      *app.add_subcommand("plugins", "List the plugins, show one's options, or test a config's")
           ->footer(
               "Plugins are found in the install's own folder, and in "
               "STOKER_PLUGIN_PATH.\nExample: stoker plugins mlp");
  CLI::Option* name = plugins.add_option("PLUGIN", arguments.target, "A plugin's name");
  add_plugin_path(plugins, arguments);
  plugins
      .add_flag("--markdown", arguments.markdown, "Print the reference of all keys, the core's too")
      ->excludes(name);
  CLI::App& test = add_config_command(
      plugins, arguments, "test", "Hold a config's plugins to their contract",
      "It reads some samples many times, trains for 40 steps three times, and replays a made-up "
      "run\n"
      "to each tracker, all in a temporary folder. Exits with 1 if a check fails.");
  test.add_flag("--online", arguments.online, "Let trackers send made-up runs to their servers");
  test.add_flag("--json", arguments.json, "Print one JSON object");

  CLI::App& start =
      *app.add_subcommand("new", "Write a plugin's project, or a commented config")
           ->footer("Each runs as it stands.\nExample: stoker new dataset rings --lang python");
  start.add_option("KIND", arguments.kind, "What to write")
      ->required()
      ->check(CLI::IsMember({"dataset", "transform", "model", "hook", "tracker", "experiment"}));
  start.add_option("NAME", arguments.target, "The plugin's, or the config's")->required();
  start.add_option("--lang", arguments.language, "A plugin's language; by default cpp")
      ->check(CLI::IsMember({"cpp", "c", "python"}));
  start.add_option("--out", arguments.out, "The folder; by default NAME, or for a config this one")
      ->type_name("DIR");
}

void add_install_commands(CLI::App& app, Arguments& arguments) {
  std::vector<std::string> parts;
  for (const InstalledPart& part : installed_parts) {
    parts.emplace_back(part.name);
  }
  app.add_subcommand("paths", "Show where this install keeps its headers, examples and docs")
      ->footer("Example: c++ -I\"$(stoker paths include)\" ...")
      ->add_option("PART", arguments.target, "Print only this one")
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

void add_all_commands(CLI::App& app, Arguments& arguments) {
  app.set_version_flag("--version", std::string("stoker ") + version());
  add_commands(app, arguments);
  add_machine_commands(app, arguments);
  add_author_commands(app, arguments);
  add_install_commands(app, arguments);
  app.require_subcommand(1);
  app.footer("`stoker COMMAND --help` says more about each.");
}

// CLI11 shows them only in a type's name, as "TEXT:{csv,jsonl}".
Value choices_of(const CLI::Option& option) {
  const std::string type = option.get_type_name();
  const std::size_t start = type.find('{');
  return start == std::string::npos
             ? Value::list()
             : Value::list_of(split(type.substr(start + 1, type.size() - start - 2), ','));
}

Value describe_command(const CLI::App& command) {
  Value described = Value::table();
  for (const CLI::App* inner : command.get_subcommands({})) {
    described.slot("commands").set(inner->get_name(), describe_command(*inner));
  }
  for (const CLI::Option* option : command.get_options()) {
    described.slot(option->get_positional() ? "positionals" : "flags")
        .set(option->get_name(), option->get_expected_min() > 0 ? choices_of(*option) : Value());
  }
  return described;
}

std::string unknown_command(const CLI::App& app, const std::string& word) {
  std::vector<std::string> names;
  for (const CLI::App* command : app.get_subcommands({})) {
    names.push_back(command->get_name());
  }
  if (word.starts_with('-') || std::count(names.begin(), names.end(), word) > 0) {
    return "";
  }
  const auto meant = word.ends_with(".toml") ? "run " + word : closest(word, names);
  return "there is no command '" + word + "'; " +
         (meant ? "did you mean `stoker " + *meant + "`?"
                : "the commands are " + join(names, ", "));
}

}  // namespace

Value describe_commands() {
  Arguments unused;
  CLI::App app;
  add_all_commands(app, unused);
  return describe_command(app);
}

Arguments parse_arguments(std::vector<std::string> words) {
  Arguments arguments;
  // Its words are another command's, and unfinished.
  if (!words.empty() && words.front() == "complete") {
    arguments.command = words.front();
    arguments.words.assign(words.begin() + 1, words.end());
    return arguments;
  }
  CLI::App app("Stoker runs a training experiment that a TOML file describes.", "stoker");
  add_all_commands(app, arguments);

  const auto refuse = [&](const std::string& text) {
    std::cerr << text << '\n';
    arguments.exit_status = 2;
    return arguments;
  };
  if (words.empty()) {
    return refuse(app.help());
  }
  const std::string first = words.front();
  if (const std::string problem = unknown_command(app, first); !problem.empty()) {
    return refuse("stoker: error: " + printable(problem));
  }
  try {
    std::reverse(words.begin(), words.end());  // as CLI11 takes them
    app.parse(words);
    const CLI::App& command = *app.get_subcommands().front();
    arguments.command = command.get_name();
    for (const CLI::App* inner : command.get_subcommands()) {
      arguments.command += " " + inner->get_name();
    }
  } catch (const CLI::Success& request) {
    arguments.exit_status = app.exit(request);
  } catch (const CLI::ParseError& error) {
    return refuse("stoker: error: " + printable(error.what()) + "; see `stoker " +
                  (first.starts_with('-') ? "" : first + " ") + "--help`");
  }
  return arguments;
}

}  // namespace stoker::cli
