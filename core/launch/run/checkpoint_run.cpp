#include "launch/run/checkpoint_run.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "config/core_options.hpp"
#include "foundation/base/text.hpp"
#include "host/plugin/fingerprint.hpp"
#include "host/plugin/shapes.hpp"
#include "launch/run/launch_code.hpp"
#include "storage/checkpoint/store.hpp"
#include "storage/sweep/settings.hpp"

namespace stoker::launch {
namespace {

bool is_overridden(const config::Node& node) {
  return node.origin.place == config::command_line ||
         std::ranges::any_of(node.children, is_overridden);
}

// Drops the keys that only training needs, or that were fitted to the training machine.
void drop_training_keys(config::Node& document, const Value& manifest) {
  for (const char* table : {"hooks", "trackers", "mirror", "slurm"}) {
    document.remove(table);
  }
  for (const auto& [table, key] : {std::pair("checkpoint", "best"),
                                   {"model", "weights"},
                                   {"train", "max_time"},
                                   {"runtime", "ranks"},
                                   {"runtime", "device"},
                                   {"runtime", "threads"},
                                   {"runtime", "network"}}) {
    const bool is_needed =
        std::string_view(key) == "weights" && checkpoint::lacks_frozen_weights(manifest);
    if (const config::Node* node = document.find(config::KeyPath{table, key});
        node != nullptr && !is_overridden(*node) && !is_needed) {
      document.find(table)->remove(key);
    }
  }
}

// Returns whether a set's key belongs to its plugin, and so says which data the set has.
bool is_about_data(const config::Node& node) {
  const config::Section section = config::section_at({"data", "valid"});
  return node.key == "plugin" || (find_option(section.options, node.key) == nullptr &&
                                  std::ranges::count(section.tables, node.key) == 0);
}

void fill_in_from(const config::Node& source, config::Node& table) {
  if (config::Node* own = table.find(source.key); own == nullptr) {
    table.children.push_back(source);
  } else if (own->is_table() && source.is_table()) {
    for (const config::Node& inner : source.children) {
      fill_in_from(inner, *own);
    }
  }
}

// A set that overrides point at other data loses its limit, subset and split. If it was split from
// another set, it takes that set's plugin options. `stored` is [data] without the overrides.
void adapt_to_other_data(config::Node& set, const config::Node& stored) {
  if (std::ranges::none_of(set.children, [](const config::Node& node) {
        return is_about_data(node) && is_overridden(node);
      })) {
    return;
  }
  std::erase_if(set.children, [](const config::Node& node) {
    return !is_overridden(node) &&
           (node.key == "limit" || node.key == "subset" || node.key.starts_with("split_")) &&
           !is_about_data(node);
  });
  const config::Node* split_from = stored.find(config::KeyPath{set.key, "split_from"});
  const config::Node* source =
      split_from != nullptr ? stored.find(split_from->scalar.text_or("")) : nullptr;
  if (source == nullptr ||
      (set.find("plugin") != nullptr && set.find("plugin")->scalar != source->value()["plugin"])) {
    return;
  }
  for (const config::Node& node : source->children) {
    if (is_about_data(node)) {
      fill_in_from(node, set);
    }
  }
}

review::Choice open_choice(const CheckpointRequest& request, supervisor::Context& context) {
  context.heartbeat.begin("opening " + request.target, {unconfigured_setup_seconds});
  return review::choose_checkpoint(sweep::run_meant_by(request.target), request.checkpoint);
}

}  // namespace

CheckpointRun::CheckpointRun(const CheckpointRequest& request, stoker_task task,
                             supervisor::Context& context)
    : context_(&context),
      task_(task),
      choice_(open_choice(request, context)),
      prepared_(prepare_config(request)) {
  if (task != STOKER_TASK_EXPORT) {
    choose_sets(request.sets);
    warn_of_changed_data();
  }
  const Value settings = choice_.folder.read_summary()["settings"];
  if (const auto changed = changed_code(choice_.folder, settings, settings); !changed.empty()) {
    context.console.show(
        ipc::log_record("info", "the code has changed since the run: " + join(changed, ", ")));
  }
}

Prepared CheckpointRun::prepare_config(const CheckpointRequest& request) {
  const os::Path file = choice_.folder.config();
  if (!os::exists(file)) {
    throw bad_input(fmt::format("{} is missing; put the run's config there", file.string()));
  }
  config::Node document = read_config(*context_, file, request.overrides);
  if (document.find("script") != nullptr) {
    throw bad_input(fmt::format(
        "{} is a script's run, which has no model for Stoker to build; `stoker export` writes "
        "its weights, to load in your own code",
        choice_.folder.path().string()));
  }
  const Value manifest =
      checkpoint::Store(choice_.folder.checkpoints()).manifest(choice_.step).value_or(Value());
  drop_training_keys(document, manifest);
  config::Node stored = read_config(*context_, file, {});
  for (config::Node& set : document.child("data", document.origin).children) {
    if (set.is_table() && is_overridden(set)) {
      overridden_sets_.push_back(set.key);
      if (set.key != "train") {
        adapt_to_other_data(set, stored.child("data", stored.origin));
      }
    }
  }
  LaunchOptions launch_options{.task = task_,
                               .keeps_text = manifest["conditions"]["keeps_text"] == Value(true)};
  const Value kept = choice_.folder.read_prepared();
  for (const auto& [table, result] : kept.entries()) {
    if (std::ranges::none_of(overridden_sets_, [&, table = table](const std::string& set) {
          // The training set's prepared result always stays, since the model was trained with it.
          return set != "train" && (table + ".").starts_with("data." + set + ".");
        })) {
      launch_options.prepared.set(table, result);
    }
  }
  ProbeSession session(*context_);
  return prepare(session, std::move(document), launch_options);
}

void CheckpointRun::choose_sets(const std::vector<std::string>& named) {
  constexpr const char* cure =
      R"(add one as overrides, such as data.test.plugin=idx data.test.images=FILE)";
  std::vector<std::string> known;
  for (const config::SetSettings& set : std::span(prepared_.settings.sets).subspan(1)) {
    known.push_back(set.name);
  }
  if (known.empty()) {
    throw bad_input(fmt::format("the run has no evaluation set; {}", cure));
  }
  for (const std::string& name : named) {
    if (std::ranges::count(known, name) == 0) {
      throw bad_input(fmt::format("'{}' is no evaluation set of the run; choose from {}, or {}",
                                  name, join(known, ", "), cure));
    }
  }
  std::ranges::copy_if(known, std::back_inserter(sets_), [&](const std::string& name) {
    return std::ranges::count(named.empty() ? overridden_sets_ : named, name) > 0;
  });
  sets_ = sets_.empty() ? known : sets_;
  if (task_ == STOKER_TASK_PREDICT && sets_.size() > 1) {
    throw bad_input(
        fmt::format("say which set to predict, with --set {}", join(sets_, " or --set ")));
  }
}

bool CheckpointRun::has_shards_of_its_own() const {
  return std::ranges::any_of(
      plugin::sets_from(prepared_.job.sets),
      [&](const plugin::SetInfo& set) { return set.name == sets_.front() && set.shards_itself; });
}

void CheckpointRun::warn_of_changed_data() const {
  const Value manifest =
      checkpoint::Store(choice_.folder.checkpoints()).manifest(choice_.step).value_or(Value());
  for (const auto& [set, now] : prepared_.job.identity.data.entries()) {
    const Value& before = manifest["data"][set];
    // A source set gets its samples back if a set that was split from it is given other data.
    const bool is_meant =
        std::ranges::any_of(overridden_sets_, [&, set = set](const std::string& other) {
          return other == set || manifest["fixed"]["data." + other + ".split_from"] == Value(set);
        });
    if (!before.is_null() && !is_meant &&
        (!plugin::fingerprints_agree(before["fingerprint"].text(), now["fingerprint"].text()) ||
         !agrees(before["contents"], now["contents"]))) {
      context_->console.show(ipc::log_record(
          "warning",
          fmt::format("data.{} has changed since the checkpoint was made{}", set,
                      set == "train" ? ", and classes are numbered as it has them now" : "")));
    }
  }
}

supervisor::RunEnd CheckpointRun::run(const std::vector<std::string>& spools) {
  context_->console.show(ipc::log_record(
      "info", fmt::format("{} data.{} with {}{}",
                          task_ == STOKER_TASK_PREDICT ? "predicting" : "evaluating",
                          join(sets_, ", data."), choice_.path().string(),
                          choice_.reason.empty() ? "" : ", " + choice_.reason)));
  for (const config::SetSettings& set : prepared_.settings.sets) {
    if (set.limit && std::ranges::count(sets_, set.name) > 0) {
      context_->console.show(
          ipc::log_record("info", fmt::format("data.{}.limit keeps it to its first {}", set.name,
                                              counted(*set.limit, "sample"))));
    }
  }
  return run_task(ipc::task::Evaluate{choice_.step, sets_, spools});
}

supervisor::RunEnd CheckpointRun::export_to(const os::Path& folder) {
  set_process_counts(prepared_, 0, prepared_.settings.runtime.threads);
  return run_task(ipc::task::Export{choice_.step, std::filesystem::absolute(folder)});
}

supervisor::RunEnd CheckpointRun::run_task(ipc::Task task) {
  set_folder(prepared_, choice_.folder);
  prepared_.job.task = std::move(task);
  supervisor::Log log{&context_->console, &context_->secrets, nullptr};
  supervisor::RunEnd run_end =
      supervisor::Supervisor(*context_, plan_processes(prepared_), log, nullptr, {}).run();
  context_->outlive_keeper(false);
  context_->heartbeat.begin("printing", {});
  if (run_end.outcome.state == supervisor::Outcome::State::failed) {
    context_->console.show(ipc::log_record("error", run_end.outcome.reason));
  }
  return run_end;
}

}  // namespace stoker::launch
