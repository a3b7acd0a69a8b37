#include "cli/syntax/arguments.hpp"

#include <algorithm>
#include <iostream>

#include "cli/syntax/commands.hpp"
#include "foundation/base/text.hpp"
#include "foundation/base/version.hpp"

namespace stoker::syntax {
namespace {

void add_all_commands(CLI::App& app, Arguments& arguments) {
  app.set_version_flag("--version", std::string("stoker ") + version());
  add_run_commands(app, arguments);
  add_research_commands(app, arguments);
  add_machine_commands(app, arguments);
  add_author_commands(app, arguments);
  add_install_commands(app, arguments);
  app.require_subcommand(1);
  app.footer("`stoker COMMAND --help` says more about each.");
}

// CLI11 exposes an option's choices only in its type name, as "TEXT:{csv,jsonl}".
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

// Returns "" unless the word, where a command or a config belongs, is meant to start a script.
std::string script_in_wrong_place(const std::string& word, bool has_more) {
  const bool is_source = word.ends_with(".py") || word.ends_with(".sh");
  if (!is_source && word != "python" && word != "python3" && word != "torchrun") {
    return "";
  }
  const char* interpreter = word.ends_with(".py") ? "python " : is_source ? "bash " : "";
  return "'" + word + "' is not a config; to run a script, use `stoker exec -- " + interpreter +
         word + (has_more ? " ...`" : "`");
}

// The script's command begins after `--`, or else at the first word that is none of ours.
std::vector<std::string> take_script(std::vector<std::string>& words) {
  auto first = words.begin() + 1;
  while (first != words.end() && *first != "--" &&
         (first->starts_with('-') || first->find('=') != std::string::npos ||
          first[-1] == "--out" || first[-1] == "--debugger")) {
    ++first;
  }
  std::vector<std::string> script(first + (first != words.end() && *first == "--" ? 1 : 0),
                                  words.end());
  words.erase(first, words.end());
  return script;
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
  // The words after `complete` are an unfinished command line, so they are not parsed.
  if (!words.empty() && words.front() == "complete") {
    arguments.command = words.front();
    arguments.words.assign(words.begin() + 1, words.end());
    return arguments;
  }
  arguments.words = words;
  CLI::App app("Stoker runs a training experiment that a TOML file describes, or a script.",
               "stoker");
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
  const std::size_t place = first == "run" && words.size() > 1 ? 1 : 0;
  if (const std::string problem = script_in_wrong_place(words[place], words.size() > place + 1);
      !problem.empty()) {
    return refuse("stoker: error: " + printable(problem));
  }
  if (first == "exec") {
    arguments.script = take_script(words);
  }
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
  if (arguments.command == "exec" && arguments.script.empty()) {
    return refuse(
        "stoker: error: there is no command to run; write it as `stoker exec -- python train.py`");
  }
  return arguments;
}

}  // namespace stoker::syntax
