#include "cli/commands/commands.hpp"
#include "config/document.hpp"
#include "config/references.hpp"
#include "foundation/base/text.hpp"
#include "launch/preflight/preflight.hpp"
#include "launch/run/launch_code.hpp"
#include "launch/run/training.hpp"

namespace stoker::cli {
namespace {

// Returns the word that says what the command runs: its source file, its module or its program.
std::string main_word_of(const std::vector<std::string>& command) {
  for (std::size_t at = 0; at < command.size(); ++at) {
    if (command[at].ends_with(".py") || command[at].ends_with(".sh") ||
        (at > 0 && command[at - 1] == "-m")) {
      return command[at];
    }
  }
  return command.front();
}

// The shell has done the expanding, so a word is plain text. It may only refer to the command
// line's own vars.
std::string as_config_text(const std::string& word, const std::vector<std::string>& overrides) {
  std::string text = config::escape_references(word);
  for (const std::string& given : overrides) {
    if (given.starts_with("vars.")) {
      const std::string reference = "${" + given.substr(0, given.find('=')) + "}";
      replace_all(text, "$" + reference, reference);
    }
  }
  return text;
}

config::Node document_of(const Arguments& arguments) {
  const config::Origin origin{std::string(config::command_line), std::filesystem::current_path(),
                              1};
  config::Node document{.key = "", .origin = origin};
  const os::Path main = os::Path(main_word_of(arguments.script)).filename();
  const bool is_source = main.extension() == ".py" || main.extension() == ".sh";
  const std::string name = escape_invalid_utf8((is_source ? main.stem() : main).string());
  document.children.push_back(config::Node::of(config::escape_references(name), origin));
  document.children.back().key = "name";
  config::Node& command = document.child("script", origin).child("command", origin);
  command.type = Value::Type::list;
  for (const std::string& word : arguments.script) {
    command.children.push_back(config::Node::of(as_config_text(word, arguments.overrides), origin));
  }
  config::apply_overrides(document, arguments.overrides, origin.layer + 1);
  return document;
}

}  // namespace

int exec_command(const Arguments& arguments, supervisor::Context& context) {
  const auto folder = arguments.out.empty() ? std::nullopt : std::optional<os::Path>(arguments.out);
  context.heartbeat.begin("reading the kept code", {launch::unconfigured_setup_seconds});
  launch::adopt_launch_code("", folder);
  return launch::train({.config = main_word_of(arguments.script),
                        .overrides = {},
                        .folder = folder,
                        .may_continue = arguments.resume,
                        .debug = arguments.debug,
                        .debugger = arguments.debugger,
                        .words = arguments.words,
                        .document = document_of(arguments)},
                       context);
}

}  // namespace stoker::cli
