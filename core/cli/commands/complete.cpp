// `stoker complete WORD...`, which the shells' scripts call. It prints what the last word may
// become; with nothing printed, the shell offers files.
#include <algorithm>
#include <set>

#include "cli/commands/commands.hpp"
#include "config/core_options.hpp"
#include "config/document.hpp"
#include "config/examples.hpp"
#include "config/file_paths.hpp"
#include "config/transform_list.hpp"
#include "foundation/base/text.hpp"
#include "foundation/printing/output.hpp"
#include "host/plugin/discovery.hpp"
#include "launch/preflight/catalogue.hpp"

namespace stoker::cli {
namespace {

using Words = std::vector<std::string>;

// Completes the keys and values of overrides.
class OverrideCompletion {
 public:
  OverrideCompletion(const os::Path& file, const Words& overrides, launch::ProbeSession& session)
      : session_(&session) {
    try {
      document_ = config::load_document(file, overrides);
    } catch (const Failure&) {
      // The core's keys are still known.
      document_ = {};
    }
  }

  Words candidates(const std::string& word) {
    const std::size_t equals = word.find('=');
    config::KeyPath path = split(word.substr(0, equals), '.');
    const std::string key = path.back();
    path.pop_back();
    const config::Section section = config::section_at(path);
    const config::Options options = options_at(path, section);
    const std::string start = path.empty() ? "" : config::dotted(path) + ".";
    Words found;
    if (equals != std::string::npos) {
      for (const std::string& value : values_of(find_option(options, key), section)) {
        found.push_back(word.substr(0, equals + 1) + value);
      }
      return found;
    }
    for (const config::Option& option : options) {
      found.push_back(start + option.name + "=");
    }
    for (const std::string& table : section.tables) {
      found.push_back(start + table + ".");
    }
    if (const config::Node* node = node_at(path); node != nullptr) {
      for (const config::Node& child : node->children) {
        found.push_back(
            child.key == "extends" ? "" : start + child.key + (child.is_table() ? "." : "="));
      }
    }
    if (section.has_named_tables && path.size() == 1 && path.front() != "data") {
      for (const std::string& name : plugins_of(config::section_at({path[0], "NAME"}))) {
        found.push_back(start + name + ".");
      }
    }
    return found;
  }

 private:
  const config::Node* node_at(const config::KeyPath& path) {
    config::Node* node = &document_;
    config::KeyPath reached;
    for (const std::string& key : path) {
      node = node != nullptr ? node->find(key) : nullptr;
      reached.push_back(key);
      if (node != nullptr && config::is_transform_list(reached)) {
        config::name_transforms(*node);
      }
    }
    return node;
  }

  // The config's plugin_path is ignored, since a key press must not run code from a local folder.
  config::Options options_at(const config::KeyPath& path, const config::Section& section) {
    config::Options options = section.options;
    if (section.plugin_kind.empty()) {
      return options;
    }
    const config::Node* named = node_at(config::appended(path, "plugin"));
    const std::string name = named != nullptr ? named->scalar.text_or("") : path.back();
    try {
      for (const auto& plugin : session_->client().describe(plugin::SearchPath({}).find(name))) {
        if (plugin.kind == section.plugin_kind) {
          options.insert(options.end(), plugin.options.begin(), plugin.options.end());
        }
      }
    } catch (const Failure&) {
      return section.options;
    }
    return options;
  }

  Words plugins_of(const config::Section& section) {
    Words names;
    for (const config::PluginInfo& plugin : launch::describe_all({}, *session_)) {
      if (plugin.kind == section.plugin_kind) {
        names.push_back(plugin.name);
      }
    }
    return names;
  }

  Words values_of(const config::Option* option, const config::Section& section) {
    if (option == nullptr) {
      return {};
    }
    if (option->name == "plugin") {
      return plugins_of(section);
    }
    return option->type == config::OptionType::boolean ? Words{"true", "false"} : option->words;
  }

  launch::ProbeSession* session_;
  config::Node document_;
};

// What the words before the last one have established.
struct Position {
  Value command = syntax::describe_commands();
  Words given;  // the command's positional arguments
  Value flag;   // the flag whose value comes next

  explicit Position(const Words& before) {
    for (const std::string& word : before) {
      if (!std::exchange(flag, Value()).is_null()) {
        continue;
      }
      if (word.starts_with('-')) {
        flag = command["flags"][word];
      } else if (given.empty() && command["commands"].has(word)) {
        command = Value(command["commands"][word]);
      } else {
        given.push_back(word);
      }
    }
  }
};

// bash passes a word with its quotes, and neither bash nor fish has expanded a "~" yet.
os::Path as_the_shell_would(std::string word) {
  if (word.size() > 1 && word.find_first_of("\"'") == 0 && word.back() == word.front()) {
    word = word.substr(1, word.size() - 2);
  }
  return word.starts_with('~') ? config::resolve_path(word, {}) : os::Path(word);
}

Words candidates_for(const std::string& word, const Position& at, launch::ProbeSession& session) {
  if (!at.flag.is_null()) {
    return at.flag.texts();
  }
  if (const std::size_t equals = word.find('=');
      word.starts_with('-') && equals != std::string::npos) {
    Words whole = at.command["flags"][word.substr(0, equals)].texts();
    for (std::string& choice : whole) {
      choice.insert(0, word, 0, equals + 1);
    }
    return whole;
  }
  if (word.starts_with('-')) {
    return at.command["flags"].keys();
  }
  Words found = at.given.empty() ? at.command["commands"].keys() : Words();
  const std::vector<Value::Entry>& positionals = at.command["positionals"].entries();
  if (positionals.empty()) {
    return found;
  }
  const auto& [name, choices] = positionals[std::min(at.given.size(), positionals.size() - 1)];
  Words more = choices.texts();
  if (positionals.front().key == "OVERRIDES") {
    more = OverrideCompletion("", {}, session).candidates(word);
  } else if (name == "OVERRIDES") {
    const os::Path target = as_the_shell_would(at.given.front());
    more = OverrideCompletion(positionals.front().key == "DIR" ? target / "config.toml" : target,
                              {at.given.begin() + 1, at.given.end()}, session)
               .candidates(word);
  } else if (name == "PLUGIN") {
    for (const config::PluginInfo& each : launch::describe_all({}, session)) {
      more.push_back(each.name);
    }
  } else if (name == "CONFIG" && word.starts_with(config::example_prefix)) {
    more = config::example_names();
  }
  found.insert(found.end(), more.begin(), more.end());
  return found;
}

}  // namespace

int complete_command(const Arguments& arguments, supervisor::Context& context) {
  Words before = arguments.words;
  const std::string word = before.empty() ? "" : before.back();
  before.resize(std::max<std::size_t>(before.size(), 1) - 1);
  // A script's own command follows `--`.
  if (std::ranges::count(before, "--") > 0) {
    return 0;
  }
  launch::ProbeSession session(context);
  const Words candidates = candidates_for(word, Position(before), session);
  std::string lines;
  for (const std::string& candidate : std::set(candidates.begin(), candidates.end())) {
    // A config's key may hold characters that a shell would interpret.
    const bool is_inert = std::ranges::all_of(candidate, [](const char& letter) {
      return is_plain_name({&letter, 1}) || letter == '.' || letter == '=' || letter == ':';
    });
    if (is_inert && !candidate.empty() && candidate.starts_with(word)) {
      lines += candidate + "\n";
    }
  }
  print(lines);
  return 0;
}

}  // namespace stoker::cli
