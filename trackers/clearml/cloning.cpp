#include "cloning.hpp"

#include <fmt/ranges.h>

#include <ctime>
#include <map>

#include "common/python_helper.hpp"
#include "common/run_files.hpp"
#include "names.hpp"

namespace clearml {
namespace {

using trackers::object_in;
using trackers::text_in;

constexpr const char* recipe_name = "stoker-clone";
constexpr const char* top_section = "General";

// ClearML's own sections, such as Args and Environment, start with a capital letter.
bool is_config_table(const std::string& section) {
  return !section.empty() && std::islower(static_cast<unsigned char>(section.front())) != 0 &&
         section != "properties";
}

std::string key_of(const std::string& section, const std::string& name) {
  return section == top_section ? name : section + "." + name;
}

// A run from release 1.0.0 has no recipe, and a Trainer's hyperparameters are only in the event.
Json values_of(const stoker::TrackedRun& run, const Json& recipe, const stoker::Event& start) {
  const std::map<stoker_value_type, const char*> types{{STOKER_VALUE_BOOLEAN, "bool"},
                                                       {STOKER_VALUE_INTEGER, "int"},
                                                       {STOKER_VALUE_REAL, "float"},
                                                       {STOKER_VALUE_TEXT, "str"}};
  Json values = object_in(recipe, "values");
  const Json covered =
      values.empty() ? Json::object() : object_in(trackers::json_file(run, "run.json"), "settings");
  for (const stoker_value* setting : start.settings) {
    if (!covered.contains(setting->key) && !values.contains(setting->key)) {
      values[setting->key] = {{"text", trackers::setting_text(*setting)},
                              {"type", types.at(setting->type)}};
    }
  }
  return values;
}

std::string digest_of(const std::string& text) {
  return trackers::short_hash(trackers::trimmed(text));
}

std::string requirements_of(const Json& imported, const stoker::Host& host) {
  try {
    const std::vector<std::string> lines =
        trackers::call_python(host, "packages", "requirements", {{"imported", imported}});
    return fmt::format("{}", fmt::join(lines, "\n"));
  } catch (const std::exception&) {
    // A script need not be in Python. Without any, the agent installs the repository's
    // requirements.
    return "";
  }
}

void refuse_masked_code(const std::string& diff) {
  std::istringstream lines(diff);
  std::string file;
  for (std::string line; std::getline(lines, line);) {
    file = line.starts_with("+++ b/") ? trackers::trimmed(line.substr(6)) : file;
    if (line.starts_with('+') && line.find("[secret]") != std::string::npos) {
      throw stoker::BadInput(
          fmt::format("the task's uncommitted changes to {} had a secret, which was not recorded; "
                      "edit that line "
                      "in the task, for example to read a variable of the agent's",
                      file));
    }
  }
}

// ClearML's SDK writes booleans as Python does, alone or in a list.
std::string with_toml_booleans(std::string text) {
  if (text.find_first_of("\"'") == std::string::npos &&
      (text.starts_with('[') || text == "True" || text == "False")) {
    for (const std::string_view word : {"True", "False"}) {
      for (std::size_t at = 0; (at = text.find(word, at)) != std::string::npos;) {
        text[at] = word == "True" ? 't' : 'f';
      }
    }
  }
  return text;
}

// Adds "edits" and "removed", by comparing the hyperparameters with those that were recorded.
void add_edits(Json& clone, const Json& now, const Json& recorded) {
  clone["edits"] = Json::object();
  clone["removed"] = Json::array();
  for (const auto& [section, parameters] : now.items()) {
    const Json before = object_in(recorded, section);
    for (const auto& [name, parameter] : parameters.items()) {
      const std::string text = trackers::trimmed(text_in(parameter, "value"));
      if (before.contains(name) ? text != trackers::trimmed(text_in(before, name))
                                : is_config_table(section) || section == top_section) {
        // The SDK writes None as an empty text.
        if (text.empty()) {
          clone["removed"].push_back(key_of(section, name));
        } else {
          clone["edits"][key_of(section, name)] = with_toml_booleans(text);
        }
      }
    }
  }
  for (const auto& [section, before] : recorded.items()) {
    for (const auto& [name, text] : before.items()) {
      if (!object_in(now, section).contains(name)) {
        clone["removed"].push_back(key_of(section, name));
      }
    }
  }
}

}  // namespace

void describe_config(const Task& task, const stoker::TrackedRun& run, const stoker::Event& start) {
  const Json present = task.read({"hyperparams", "configuration"});
  Json sections = Json::object();
  for (const Json before = object_in(present, "hyperparams");
       const auto& [section, parameters] : before.items()) {
    if (!is_config_table(section) && section != top_section) {
      sections[section] = parameters;
    }
  }
  Json recipe = trackers::json_file(run, "clone.json");
  Json recorded = Json::object();
  for (const Json values = values_of(run, recipe, start);
       const auto& [key, value] : values.items()) {
    const std::size_t dot = key.find('.');
    const bool has_section = dot != std::string::npos && dot > 0 && dot + 1 < key.size();
    const std::string section = has_section ? key.substr(0, dot) : top_section;
    const std::string name = has_section ? key.substr(dot + 1) : key;
    recorded[section][name] = value.at("text");
    sections[section][name] = {{"section", undated(section)},
                               {"name", undated(name)},
                               {"value", undated(value.at("text"))},
                               {"type", value.at("type")}};
  }
  Json configuration = object_in(present, "configuration");
  configuration["config.toml"] = {
      {"name", "config.toml"},
      {"value", start.text},
      {"type", "toml"},
      {"description", "This is only a record. To change a clone, edit its hyperparameters."}};
  if (recipe.erase("values") > 0) {
    const Json kept{{"recipe", recipe},
                    {"hyperparameters", recorded},
                    {"config", digest_of(std::string(start.text))}};
    configuration[recipe_name] = {
        {"name", recipe_name},
        {"value", trackers::dumped(kept)},
        {"type", "json"},
        {"description", "Stoker runs a clone from this. Leave it as it is."}};
  }
  task.edit({{"hyperparams", sections}, {"configuration", configuration}});
}

void describe_code(const Task& task, const stoker::TrackedRun& run, const stoker::Host& host) {
  const Json summary = trackers::json_file(run, "run.json");
  const Json start = trackers::latest_start(run);
  const Json imported = object_in(object_in(summary, "versions"), "python");
  const std::string remote = text_in(start, "git_remote");
  std::string diff = trackers::contents_of(run.folder() + "/git.diff");
  // The agent fails on this text, and so doesn't run the commit as if it were the run's code.
  if (diff.empty() && start.value("git_dirty", Json()) == true) {
    diff =
        "diff was not recorded: the uncommitted changes were over 1 MiB, in a submodule, or not "
        "UTF-8\n";
  }
  Json script{{"repository", remote.empty() ? text_in(start, "git_root") : remote},
              {"branch", undated(text_in(start, "git_branch"))},
              {"version_num", text_in(start, "git_commit")},
              {"diff", diff},
              {"working_dir", "."},
              {"binary", "bash"},
              {"entry_point", "-c exec stoker clone clearml"}};
  // Only a Python entry point learns where the agent has made the environment.
  if (!imported.empty() || summary.contains("script")) {
    const std::string version = text_in(imported, "python");
    script["binary"] = "python" + (version.empty() ? "3" : version.substr(0, version.rfind('.')));
    script["entry_point"] =
        R"~(-c "import os, sys; os.execlp('env', 'env', 'stoker', 'clone', 'clearml', '--python', sys.executable)")~";
    script["requirements"] = {{"pip", requirements_of(imported, host)}};
  }
  task.read();
  task.edit({{"script", script}});
}

Json fetch_clone(Session& session) {
  const Task task(session, clearml_variable("TASK_ID"));
  if (task.id().empty()) {
    throw stoker::BadInput(
        "CLEARML_TASK_ID is not set; enqueue a clone, or run `clearml-agent execute --id ID`");
  }
  const Json found = task.read({"hyperparams", "configuration", "script", "runtime"});
  // The run would take this state for a reset, and stop.
  if (text_in(found, "status") == "created") {
    throw stoker::BadInput(fmt::format(
        "the task is a draft, which no agent has started; enqueue it, or run `clearml-agent "
        "execute --id {}`",
        task.id()));
  }
  const Json configuration = object_in(found, "configuration");
  const Json kept =
      Json::parse(text_in(object_in(configuration, recipe_name), "value"), nullptr, false);
  if (!kept.is_object() || !kept.contains("recipe")) {
    throw stoker::BadInput(fmt::format(
        "the task's configuration object {} is missing or damaged, as in a task from Stoker 1.0.0; "
        "run the experiment again, and clone that task",
        recipe_name));
  }
  if (digest_of(text_in(object_in(configuration, "config.toml"), "value")) !=
      text_in(kept, "config")) {
    throw stoker::BadInput(
        "the task's config.toml has been edited, but it is only a record; clone the "
        "task again, and edit its hyperparameters");
  }
  const Json script = object_in(found, "script");
  refuse_masked_code(text_in(script, "diff"));

  // A clone and a reset task have no runtime, so only a task that is enqueued again continues.
  std::string name = text_in(object_in(found, "runtime"), "stoker_clone");
  name = name.starts_with(task.id()) ? trackers::file_name_for(name)
                                     : fmt::format("{}-{}", task.id(), std::time(nullptr));
  // Without a time-out, the agent kills an aborted run before it has saved. This is its longest.
  task.add_to_runtime(
      {{"stoker_clone", name}, {"_abort_callback_timeout", "1800"}, {"_abort_poll_freq", "2"}});
  constexpr int agents_stopped_status = 254;
  Json clone{{"recipe", kept.at("recipe")},
             {"name", name},
             {"has_checkout", !text_in(script, "repository").empty()},
             {"hidden_variables",
              {"CLEARML_TASK_ID", "TRAINS_TASK_ID", "CLEARML_LOG_TASK_TO_BACKEND",
               "TRAINS_LOG_TASK_TO_BACKEND"}},
             {"stopped_status", agents_stopped_status}};
  add_edits(clone, object_in(found, "hyperparams"), object_in(kept, "hyperparameters"));
  if (!object_in(found, "hyperparams").contains("runtime")) {
    throw stoker::BadInput(
        "most of the task's hyperparameters have been deleted, as `set_parameters` "
        "does; clone the task again, and use `update_parameters`");
  }
  return clone;
}

Starts::Starts(const stoker::TrackedRun& run) {
  for (const Json& command :
       trackers::json_file(run, "run.json").value("commands", Json::array())) {
    is_agents_[command.at("time")] = command.at("words").at(1) == "clone";
  }
  const std::string name = std::filesystem::path(run.folder()).filename();
  if (constexpr std::size_t id_length = 32;
      !is_agents_.empty() && is_agents_.begin()->second && name.find('-') == id_length) {
    agents_task_ = name.substr(0, id_length);
  }
}

bool Starts::is_agents(double time) const {
  const auto next = is_agents_.upper_bound(time);
  return !is_agents_.empty() && (next == is_agents_.begin() ? next : std::prev(next))->second;
}

}  // namespace clearml
