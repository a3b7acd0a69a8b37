#include "launch/probe/probe.hpp"

#include "data/order/plan.hpp"
#include "data/order/sampler.hpp"
#include "data/pipeline/pipeline.hpp"
#include "foundation/base/overloaded.hpp"
#include "host/plugin/checkpoint_reader.hpp"
#include "host/plugin/interpreter.hpp"
#include "host/tracking/tracker.hpp"
#include "launch/probe/preparation.hpp"
#include "launch/probe/survey.hpp"
#include "launch/probe/versions.hpp"
#include "storage/checkpoint/weights.hpp"

namespace stoker::probe {
namespace {

// Opens the data, and checks the model and the hooks against it.
class Inspection {
 public:
  Inspection(ipc::Child& child, const ipc::Job& request)
      : child_(&child),
        job_(request),

        services_(child, request, plugin::Cache::Role::builder) {}

  Value run() {
    if (job_.config.has("data")) {
      check_training(settings_.emplace(job_.config));
    }
    for (const config::TrackerSettings& tracker : config::trackers_of(job_.config)) {
      noting_problems(tracker.use.table, [&] { check_tracker(tracker.use); });
    }
    // This comes last, since a plugin's `prepare` may generate source files.
    if (const stoker_interpreter* python = plugin::interpreter();
        python != nullptr && problems_.items().empty()) {
      python->keep_sources();
    }
    return Value::table({{"sets", job_.sets},
                         {"cache", services_.cache.index()},
                         {"prepared", services_.prepared},
                         {"metrics", metrics_},
                         {"versions", loaded_versions()},
                         {"clone", clone_},
                         {"problems", problems_}});
  }

 private:
  template <class Body>
  void noting_problems(const std::string& table, Body body, const char* activity = "opening") {
    child_->send(ipc::ProbeActivity{activity, table});
    try {
      body();
    } catch (const plugin::PluginFailure& failure) {
      services_.look_at(table, ipc::no_sample);
      problems_.push(Value::table(
          {{"table", failure.table()}, {"option", failure.option()}, {"text", failure.what()}}));
    }
  }

  void check_training(const config::Settings& settings) {
    // The job already has the sets if an earlier config of a series had the same data.
    const bool knows_sets = !std::as_const(job_).sets.is_null();
    for (std::uint32_t number = 1; settings.use(number) != nullptr; ++number) {
      const config::PluginUse* use = settings.use(number);
      if (knows_sets && use->table.starts_with("data.")) {
        continue;
      }
      noting_problems(
          use->table, [&] { prepare(*use, services_, settings.runtime.threads); }, "preparing");
    }
    if (!problems_.items().empty()) {
      return;
    }
    // The training set comes first, since the other sets conform to it.
    for (std::size_t number = 0; number < settings.sets.size() && !knows_sets; ++number) {
      if (number == 0 || training_ || settings.sets[number].split_from.empty()) {
        noting_problems(settings.sets[number].use.table, [&] { open_set(number); });
      }
    }
    if (problems_.items().empty()) {
      noting_problems("data", [&] { check_against_run(); });
    }
  }

  void open_set(std::size_t number) {
    data::Pipeline pipeline(*settings_, number, services_, training_ ? &*training_ : nullptr);
    plugin::SetInfo info = pipeline.info();
    info.fingerprint = pipeline.dataset().fingerprint();
    data::Sampler::survey(pipeline.dataset(), number, info, *settings_, services_);
    job_.sets.push(info.to_value());
    if (number == 0) {
      training_ = info;
      fixed_transform_ = pipeline.fixed_transform();
    } else if (!fixed_transform_.empty() && settings_->sets[number].transforms.empty()) {
      child_->send(ipc::JournalRecord{ipc::log_record(
          "warning", "data." + info.name + " has no transforms, and doesn't take over " +
                         fixed_transform_ + "; list those that it needs in its own `transforms`")});
    }
  }

  void check_against_run() {
    const data::Plan plan(job_);
    const plugin::RunView run = plan.view(services_.device);
    if (settings_->model) {
      noting_problems("model", [&] { check_model(*settings_->model, run); });
    }
    for (const config::PluginUse& use : settings_->hooks) {
      noting_problems(use.table, [&] { check_hook(use, run); });
    }
  }

  void check_tracker(const config::PluginUse& use) {
    tracking::Tracker tracker(use, services_);
    // Only restore_from_mirror() gives the probe a run.
    if (!job_.run.is_null()) {
      tracker.open(job_.run, Value::table());
    }
    if (job_.fetches_clone) {
      clone_ = tracker.fetch_clone();
    }
    if (job_.online) {
      const std::string found = tracker.check();
      child_->send(ipc::JournalRecord{ipc::log_record(
          "info",
          use.table + ": " + (found.empty() ? "this tracker has no server to check" : found))});
    }
  }

  void check_hook(const config::PluginUse& use, const plugin::RunView& run) {
    plugin::Instance hook(use, services_, settings_->runtime.threads, run.raw());
    if (const auto api = hook.api<stoker_hook_api>(); api.check != nullptr) {
      hook.call(api.check, &hook.context());
    }
  }

  void check_model(const config::PluginUse& use, const plugin::RunView& run) {
    plugin::Instance model(use, services_, settings_->runtime.threads, run.raw());
    const auto api = model.api<stoker_model_api>();
    if (api.train == nullptr || api.save == nullptr || api.load == nullptr) {
      throw model.failure(Failure::Kind::input,
                          "it lacks `train`, `save` or `load`, which every model needs");
    }
    const bool predicts = services_.task == STOKER_TASK_PREDICT;
    if (api.predict == nullptr && predicts) {
      throw model.failure(Failure::Kind::input, "it has no `predict`; add one to the plugin");
    }
    if (api.takes_weights == 0 && !settings_->initial_weights.empty()) {
      throw model.failure(
          Failure::Kind::input,
          "this model can't start from given weights (it lacks `takes_weights`); remove the key",
          "weights");
    }
    if (api.evaluate == nullptr && settings_->sets.size() > 1 && !predicts) {
      throw model.failure(Failure::Kind::input, "it has no `evaluate`; add one, or remove [data." +
                                                    settings_->sets.back().name + "]");
    }
    if (api.takes_packed == 0 && api.takes_micro_batches == 0 && settings_->micro_batches > 1) {
      throw model.failure(Failure::Kind::input,
                          "it runs a batch in one piece; remove train.micro_batches");
    }
    const char* const* names = nullptr;
    std::optional<checkpoint::Opened> weights;
    std::optional<plugin::CheckpointReader> reader;
    if (!settings_->initial_weights.empty() && !job_.continues) {
      weights = checkpoint::open_weights(settings_->initial_weights,
                                         [&] { services_.thread_status->advance(); });
      model.context().weights = &reader.emplace(*weights, "");
    }
    if (api.check != nullptr) {
      model.call(api.check, &model.context(), &names);
    }
    for (; names != nullptr && *names != nullptr; ++names) {
      metrics_.push(*names);
    }
  }

  ipc::Child* child_;
  ipc::Job job_;
  std::optional<config::Settings> settings_;  // empty if the config has only trackers
  plugin::Services services_;
  std::optional<plugin::SetInfo> training_;
  std::string fixed_transform_;  // a transform of the training set that doesn't augment
  Value metrics_ = Value::list();
  Value clone_;
  Value problems_ = Value::list();
};

}  // namespace

void run_probe(ipc::Child& child, void (*run_task)(ipc::Child&, const ipc::Job&)) {
  const Overloaded answer{
      [](const Describe& request) {
        return Value(pack(plugin::describe_library(request.library)));
      },
      [](const Survey& request) { return survey(request); },
      [&](const Inspect& request) { return Inspection(child, request.job).run(); },
      [&](const RunTask& request) {
        run_task(child, request.job);
        return Value();
      }};
  while (const std::optional<Request> request = child.channel().wait<Request>()) {
    try {
      child.send(ipc::ProbeAnswer{std::visit(answer, *request)});
    } catch (const std::exception& thrown) {
      child.send(as_failure(thrown));
    }
  }
}

}  // namespace stoker::probe
