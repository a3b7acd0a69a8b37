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

void add_overrides(config::Node& document, const std::vector<std::string>& overrides) {
  config::apply_overrides(document, overrides, top_layer(document) + 1);
}

void remove_key(config::Node& document, const std::string& key) {
  config::KeyPath path = config::read_key(key).value_or(config::KeyPath{key});
  const std::string last = path.back();
  path.pop_back();
  if (const config::Node* table = std::as_const(document).find(path)) {
    const_cast<config::Node*>(table)->remove(last);
  }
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

std::vector<std::string> overrides_of(const Value& clone, const config::Node& document,
                                      const std::string& tracker) {
  std::vector<std::string> overrides;
  // With the original's mirror, the clone would continue the original run.
  const std::string suffix = "-" + clone["name"].text();
  if (const config::Node* mirror = document.find("mirror")) {
    std::string url = mirror->scalar.text_or("");
    url.erase(url.find_last_not_of('/') + 1);
    if (!url.empty() && !url.ends_with(suffix)) {
      overrides.push_back(fmt::format("mirror={}{}", url, suffix));
    }
  }
  for (const auto& [key, text] : clone["edits"].entries()) {
    if (text.text().find(secret_mask) != std::string::npos) {
      throw bad_input(
          fmt::format("the edited value of {} has {} in it; write ${{NAME}} in its place, and give "
                      "the agent that variable",
                      key, secret_mask));
    }
    overrides.push_back(key + "=" + text.text());
  }
  const config::Node* trackers = document.find("trackers");
  if (trackers == nullptr ||
      std::ranges::none_of(trackers->children, [&](const config::Node& table) {
        const config::Node* plugin = table.find("plugin");
        return plugin != nullptr ? plugin->scalar == Value(tracker)
                                 : table.key == tracker && table.is_table();
      })) {
    overrides.push_back(fmt::format("trackers.{}={{}}", tracker));
  }
  return overrides;
}

}  // namespace

void store_recipe(const journal::RunFolder& folder, const TrainingRequest& request, bool is_resume,
                  const config::Config& config, const std::string& root) {
  Value recipe = Value::table({{"format", recipe_format},
                               {"root", root},
                               {"directory", std::filesystem::current_path().string()}});
  config::Node document = *request.document;
  // A resume reads the resolved config, so the config as it was written comes from the last recipe.
  if (const Value before =
          parse_json(os::try_read_file(folder.recipe()).value_or("")).value_or(Value());
      is_resume && before["format"] == Value(recipe_format) && before["root"] == Value(root)) {
    recipe = before;
    document = config::unpack_document(before["config"]);
    add_overrides(document, request.overrides);
  }
  const Value packed = config::pack_document(std::move(document), config);
  recipe.set("config", packed);
  recipe.set("values", config::editable_values(config::unpack_document(packed), config));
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
  add_overrides(document, overrides_of(clone, document, tracker));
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
