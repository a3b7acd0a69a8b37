#include "train/learner.hpp"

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
    : device_(device),
      secret_marks_(services.child->job()["secrets"]),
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
  model_.call(model_api_.end_evaluation, model_.object(), set, &clock, &report);
  report.end();
  return report.tally;
}

bool Learner::repeats_evaluations() const {
  return model_api_.repeats_evaluations != nullptr &&
         model_api_.repeats_evaluations(model_.object()) != 0;
}

void Learner::after_batch(const stoker_batch& batch) {
  for (Hook& hook : hooks_) {
    if (hook.api.after_batch != nullptr) {
      hook.instance.call(hook.api.after_batch, hook.instance.object(), &batch);
    }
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
  if (model_api_.after_evaluation != nullptr) {
    model_.call(model_api_.after_evaluation, model_.object(), &evaluation);
  }
  for (Hook& hook : hooks_) {
    if (hook.api.after_evaluation != nullptr) {
      hook.instance.call(hook.api.after_evaluation, hook.instance.object(), &evaluation);
    }
  }
}

bool Learner::after_epoch(const stoker_clock& clock) {
  bool is_heard = model_api_.after_epoch != nullptr;
  if (is_heard) {
    model_.call(model_api_.after_epoch, model_.object(), &clock);
  }
  for (Hook& hook : hooks_) {
    if (hook.api.after_epoch != nullptr) {
      hook.instance.call(hook.api.after_epoch, hook.instance.object(), &clock);
      is_heard = true;
    }
  }
  return is_heard;
}

void Learner::save(checkpoint::Snapshot* snapshot) {
  SnapshotWriter model_writer(snapshot, "", model_, device_);
  model_writer.secret_marks = &secret_marks_;
  model_.call(model_api_.save, model_.object(), &model_writer);
  for (Hook& hook : hooks_) {
    if (hook.api.save != nullptr) {
      SnapshotWriter writer(snapshot, hook.instance.table() + ".", hook.instance, device_);
      writer.secret_marks = &secret_marks_;
      hook.instance.call(hook.api.save, hook.instance.object(), &writer);
    }
  }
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
