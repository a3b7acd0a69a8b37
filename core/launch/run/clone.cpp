#include "launch/run/clone.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>

#include "config/document.hpp"
#include "config/file_paths.hpp"
#include "config/portable.hpp"
#include "config/toml_reader.hpp"
#include "foundation/base/json.hpp"
#include "foundation/base/text.hpp"
#include "launch/preflight/preflight.hpp"

namespace stoker::launch {
namespace {

constexpr int recipe_format = 1;

int top_layer(const config::Node& node) {
  int top = node.origin.layer;
  for (const config::Node& child : node.children) {
    top = std::max(top, top_layer(child));
  }
  return top;
}

// Returns the table that has the key, or null. `name` gets the key's last part.
config::Node* table_of(config::Node& document, const std::string& key, std::string& name) {
  config::KeyPath path = config::read_key(key).value_or(config::KeyPath{key});
  name = path.back();
  path.pop_back();
  return const_cast<config::Node*>(std::as_const(document).find(path));
}

void remove_key(config::Node& document, const std::string& key) {
  if (std::string name; config::Node* table = table_of(document, key, name)) {
    table->remove(name);
  }
}

// As an override, a new target or plugin would drop the old one's options, which the user still
// sees beside it. That doesn't happen if the old value is removed first.
void apply_edits(config::Node& document, const Value& edits) {
  std::vector<std::string> overrides;
  for (const auto& [key, text] : edits.entries()) {
    if (key.ends_with(".target") || key.ends_with(".plugin") || key.ends_with(".metric")) {
      remove_key(document, key);
    }
    overrides.push_back(key + "=" + text.text());
  }
  config::apply_overrides(document, overrides, top_layer(document) + 1);
}

std::string variable_or(const char* name, const std::string& fallback) {
  const char* value = std::getenv(name);
  return value != nullptr && *value != '\0' ? value : fallback;
}

// The agent prepares an environment, but doesn't activate it.
void activate(const os::Path& python) {
  const os::Path programs = python.parent_path();
  ::setenv("PATH", (programs.string() + ":" + variable_or("PATH", "/usr/bin:/bin")).c_str(), 1);
  ::setenv("VIRTUAL_ENV", programs.parent_path().c_str(), 1);
}

Value edits_of(const Value& clone, const config::Node& document, const std::string& tracker) {
  Value edits = Value::table();
  // With the original's mirror, the clone would continue the original run.
  const std::string suffix = "-" + clone["name"].text();
  if (const config::Node* mirror = document.find("mirror")) {
    std::string url = mirror->scalar.text_or("");
    url.erase(url.find_last_not_of('/') + 1);
    if (!url.empty() && !url.ends_with(suffix)) {
      edits.set("mirror", url + suffix);
    }
  }
  for (const auto& [key, text] : clone["edits"].entries()) {
    if (text.text().find(secret_mask) != std::string::npos) {
      throw bad_input(
          fmt::format("the edited value of {} has {} in it; write ${{NAME}} in its place, and give "
                      "the agent that variable",
                      key, secret_mask));
    }
    edits.set(key, text);
  }
  const config::Node* trackers = document.find("trackers");
  if (trackers == nullptr ||
      std::ranges::none_of(trackers->children, [&](const config::Node& table) {
        const config::Node* plugin = table.find("plugin");
        return plugin != nullptr ? plugin->scalar == Value(tracker)
                                 : table.key == tracker && table.is_table();
      })) {
    edits.set("trackers." + tracker, "{}");
  }
  return edits;
}

Value values_of(const config::Node& document, const config::Config& config) {
  return config::editable_values(config::unpack_document(config::pack_document(document, config)),
                                 config);
}

// A resume reads the resolved config, so the config as it was written comes from the last recipe.
// The values are compared too, since the user may have edited the run's config.toml.
config::Node resumed_document(const Value& recipe, const std::vector<std::string>& overrides,
                              const config::Config& config) {
  config::Node document = config::unpack_document(recipe["config"]);
  config::apply_overrides(document, overrides, top_layer(document) + 1);
  const Value values = values_of(document, config);
  for (const std::string& key : recipe["values"].keys()) {
    if (!values.has(key)) {
      remove_key(document, key);
    }
  }
  Value edits = Value::table();
  for (const auto& [key, value] : values.entries()) {
    if (value != recipe["values"][key] &&
        value["text"].text().find(secret_mask) == std::string::npos) {
      edits.set(key, value["text"]);
    }
  }
  apply_edits(document, edits);
  return document;
}

}  // namespace

void store_recipe(const journal::RunFolder& folder, const TrainingRequest& request, bool is_resume,
                  const config::Config& config, const GitState& git) {
  const std::string root = git.description["git_root"].text_or("");
  Value recipe = parse_json(os::try_read_file(folder.recipe()).value_or("")).value_or(Value());
  const bool continues = is_resume && std::as_const(recipe)["format"] == Value(recipe_format) &&
                         std::as_const(recipe)["root"] == Value(root);
  const config::Node document =
      continues ? resumed_document(recipe, request.overrides, config) : *request.document;
  if (!continues) {
    recipe = Value::table({{"format", recipe_format},
                           {"root", root},
                           {"directory", std::filesystem::current_path().string()}});
  }
  recipe.set("outside", Value::list_of(git.outside));
  recipe.set("config", config::pack_document(document, config));
  recipe.set("values", values_of(document, config));
  os::replace_file(folder.recipe(), to_json(recipe) + "\n");
}

int run_clone(const std::string& tracker, const os::Path& python,
              const std::vector<std::string>& words, supervisor::Context& context) {
  const Value clone = fetch_clone(context, tracker);
  const Value& recipe = clone["recipe"];
  require_format(recipe, recipe_format, "the clone's recipe");
  const os::Path checkout = std::filesystem::current_path();
  const os::Path folder =
      config::resolve_path(variable_or("STOKER_CLONES", "~/stoker-clones"), checkout) /
      clone["name"].text();
  const os::Path root = recipe["root"].text();
  const bool has_checkout = clone["has_checkout"].boolean() && !root.empty();
  os::Path directory = recipe["directory"].text();
  if (!has_checkout) {
    context.console.show(ipc::log_record(
        "warning", "the original run had no git repository, so this runs today's files in " +
                       directory.string()));
  } else if (const os::Path moved = config::relocated(directory, root, checkout);
             moved != directory) {
    os::make_folders(directory = moved);
  }
  if (const std::vector<Value>& outside = recipe["outside"].items();
      has_checkout && !outside.empty()) {
    context.console.show(ipc::log_record(
        "warning",
        fmt::format(
            "{} of the code, such as {}, lay outside the repository, so this runs today's version",
            counted(outside.size(), "file"), outside.front().text())));
  }
  std::error_code ignored;
  std::filesystem::current_path(directory, ignored);

  config::Node document = config::unpack_document(recipe["config"]);
  if (!python.empty()) {
    activate(python);
    remove_key(document, "python.executable");
  }
  for (const std::string& key : clone["removed"].texts()) {
    remove_key(document, key);
  }
  apply_edits(document, edits_of(clone, document, tracker));
  if (has_checkout) {
    config::relocate(document, root, checkout);
  }
  for (const std::string& name : clone["hidden_variables"].texts()) {
    ::unsetenv(name.c_str());
  }
  ::setenv("STOKER_CLONE", folder.c_str(), 1);
  const int status = train({.config = (has_checkout ? checkout : directory) / "clone",
                            .overrides = {},
                            .folder = folder,
                            .may_continue = true,
                            .words = words,
                            .document = std::move(document)},
                           context);
  return status > 128 ? static_cast<int>(clone["stopped_status"].integer()) : status;
}

}  // namespace stoker::launch
