#include "train/learner.hpp"

#include <fmt/core.h>

#include "base/checksum.hpp"
#include "plugin/checkpoint_reader.hpp"
#include "train/snapshot_writer.hpp"

namespace stoker::train {

Learner::Hook::Hook(const config::PluginUse& use, plugin::Services& services, unsigned threads,
                    const stoker_run* run)
    : instance(use, services, threads, run), api(instance.api<stoker_hook_api>()) {
  instance.create();
}

Learner::Learner(const data::Plan& plan, plugin::Services& services, device::Device* device,
                 bool starts_afresh)
    : child_(services.child),
      device_(device),
      secret_marks_(services.child->job().secrets),
      run_(plan.view(device != nullptr ? device->driver().where() : services.device)),
      model_(plan.settings.model.value(), services, plan.settings.runtime.threads, run_.raw()),
      model_api_(model_.api<stoker_model_api>()) {
  if (const std::string& file = plan.settings.initial_weights; starts_afresh && !file.empty()) {
    const checkpoint::Opened weights =
        checkpoint::open_weights(file, [&] { services.post->advance(); });
    plugin::CheckpointReader reader(weights, "");
    model_.context().weights = &reader;
    model_.create();
    model_.context().weights = nullptr;
    services.child->record_for_all(
        link::log_record("info", "starting from the weights in " + file));
  } else {
    model_.create();
  }
  if (plan.task == STOKER_TASK_PREDICT) {
    predictor_.emplace(plan, services, device);
  }
  for (const config::PluginUse& use : plan.settings.hooks) {
    hooks_.emplace_back(use, services, plan.settings.runtime.threads, run_.raw());
  }
}

template <class Function, class... Arguments>
void Learner::call_back(plugin::Instance& instance, Function function, Arguments... arguments) {
  if (function == nullptr) {
    return;
  }
  try {
    instance.call(function, instance.object(), arguments...);
  } catch (const plugin::PluginFailure& failure) {
    if (!tolerates_failures_ || failure.kind() == Failure::Kind::transient) {
      throw;
    }
    if (failed_tables_.insert(instance.table()).second) {
      child_->record(link::log_record(
          "warning", fmt::format("a call fails that had succeeded before. The steps are saved all "
                                 "the same, without whatever that call has left undone: {}",
                                 failure.what())));
    }
  }
}

void Learner::train(const stoker_batch& batch, BatchReport& report) {
  model_.call(model_api_.train, model_.object(), &batch, &report);
  if (batch.rows > 0 && report.gradient_finite && !report.has("loss")) {
    throw model_.failure(Failure::Kind::permanent,
                         R"(its `train` must report a metric named "loss")");
  }
}

void Learner::evaluate(const stoker_batch& batch, BatchReport& report) {
  if (!predictor_) {
    model_.call(model_api_.evaluate, model_.object(), &batch, &report);
    return;
  }
  predictor_->begin_batch(batch);
  model_.call(model_api_.predict, model_.object(), &batch, &*predictor_);
  predictor_->end_batch();
}

Tally Learner::end_evaluation(const stoker_set* set, const stoker_clock& clock) {
  BatchReport report;
  call_back(model_, model_api_.end_evaluation, set, &clock, &report);
  report.end();
  return report.tally;
}

bool Learner::repeats_evaluations() const {
  return model_api_.repeats_evaluations != nullptr &&
         model_api_.repeats_evaluations(model_.object()) != 0;
}

void Learner::after_batch(const stoker_batch& batch) {
  for (Hook& hook : hooks_) {
    call_back(hook.instance, hook.api.after_batch, &batch);
  }
}

void Learner::after_evaluation(const stoker_set* set, const stoker_clock& clock,
                               const Value& metrics) {
  std::deque<stoker_metric> raw;
  std::vector<const stoker_metric*> pointers;
  for (const auto& [name, value] : metrics.entries()) {
    pointers.push_back(
        &raw.emplace_back(stoker_metric{sizeof(stoker_metric), name.c_str(), value.real()}));
  }
  const stoker_evaluation evaluation{sizeof(stoker_evaluation), set, &clock, pointers.size(),
                                     pointers.data()};
  call_back(model_, model_api_.after_evaluation, &evaluation);
  for (Hook& hook : hooks_) {
    call_back(hook.instance, hook.api.after_evaluation, &evaluation);
  }
}

bool Learner::after_epoch(const stoker_clock& clock) {
  bool is_heard = model_api_.after_epoch != nullptr;
  call_back(model_, model_api_.after_epoch, &clock);
  for (Hook& hook : hooks_) {
    call_back(hook.instance, hook.api.after_epoch, &clock);
    is_heard = is_heard || hook.api.after_epoch != nullptr;
  }
  return is_heard;
}

std::optional<plugin::PluginFailure> Learner::save(checkpoint::Snapshot* snapshot) {
  SnapshotWriter model_writer(snapshot, "", model_, device_);
  model_writer.secret_marks = &secret_marks_;
  model_.call(model_api_.save, model_.object(), &model_writer);
  std::optional<plugin::PluginFailure> failed;
  for (Hook& hook : hooks_) {
    if (hook.api.save == nullptr) {
      continue;
    }
    const std::string prefix = hook.instance.table() + ".";
    SnapshotWriter writer(snapshot, prefix, hook.instance, device_);
    writer.secret_marks = &secret_marks_;
    try {
      hook.instance.call(hook.api.save, hook.instance.object(), &writer);
    } catch (const plugin::PluginFailure& failure) {
      if (failure.kind() == Failure::Kind::transient) {
        throw;
      }
      if (snapshot != nullptr) {
        std::erase_if(snapshot->files,
                      [&](const auto& file) { return file.first.starts_with(prefix); });
      }
      failed.emplace(failure.kind(),
                     fmt::format("{}\nThe checkpoint lacks this hook's state, so a resume starts "
                                 "the hook anew.",
                                 failure.what()),
                     failure.table(), failure.option());
    }
  }
  return failed;
}

std::string Learner::model_checksum(bool is_first_rank) {
  checkpoint::Snapshot snapshot;
  SnapshotWriter writer(is_first_rank ? &snapshot : nullptr, "", model_, device_);
  model_.call(model_api_.save, model_.object(), &writer);
  RunningChecksum sum;
  for (auto& [name, file] : snapshot.files) {
    for (const std::string_view piece : file.pieces()) {
      sum.add(piece);
    }
  }
  return sum.text();
}

void Learner::load(const checkpoint::Opened& opened) {
  plugin::CheckpointReader model_reader(opened, "");
  model_reader.secret_marks = &secret_marks_;
  model_.call(model_api_.load, model_.object(), &model_reader);
  for (Hook& hook : hooks_) {
    plugin::CheckpointReader reader(opened, hook.instance.table() + ".");
    reader.secret_marks = &secret_marks_;
    if (hook.api.load != nullptr && reader.has_any_group()) {
      hook.instance.call(hook.api.load, hook.instance.object(), &reader);
    }
  }
}

std::string Learner::numerics() {
  const char* text = nullptr;
  if (model_api_.numerics != nullptr) {
    model_.call(model_api_.numerics, model_.object(), &text);
  }
  return text != nullptr ? text : "";
}

}  // namespace stoker::train
