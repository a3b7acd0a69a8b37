#include "rank/loop/model_and_hooks.hpp"

#include <fmt/core.h>

#include <stoker/cpp/tensor.hpp>

#include "foundation/base/checksum.hpp"
#include "host/plugin/checkpoint_reader.hpp"
#include "storage/checkpoint/weights.hpp"

namespace stoker::loop {

ModelAndHooks::Hook::Hook(const config::PluginUse& use, plugin::Services& services,
                          unsigned threads, const stoker_run* run)
    : instance(use, services, threads, run), api(instance.api<stoker_hook_api>()) {
  instance.create();
}

ModelAndHooks::ModelAndHooks(const data::Plan& plan, runtime::Runtime& rank,
                             const checkpoint::Opened* opened)
    : rank_(&rank),
      secret_marks_(rank.child().job().secrets),
      run_(plan.view(rank.device() != nullptr ? rank.device()->driver().where()
                                              : rank.services().device)),
      model_(plan.settings.model.value(), rank.services(), plan.settings.runtime.threads,
             run_.raw()),
      model_api_(model_.api<stoker_model_api>()) {
  plugin::Services& services = rank.services();
  const bool loads_all = opened != nullptr && !opened->lists(checkpoint::frozen_group);
  model_.context().will_load = loads_all ? 1 : 0;
  if (const std::string& file = plan.settings.initial_weights; !file.empty() && !loads_all) {
    const checkpoint::Opened weights =
        checkpoint::open_weights(file, [&] { services.thread_status->advance(); });
    plugin::CheckpointReader reader(weights, "");
    model_.context().weights = &reader;
    model_.create();
    model_.context().weights = nullptr;
    services.child->record_for_all(ipc::log_record(
        "info",
        (opened == nullptr ? "starting from the weights in " : "the frozen weights come from ") +
            file));
  } else {
    model_.create();
  }
  if (plan.task == STOKER_TASK_PREDICT) {
    predictor_.emplace(plan, services, rank.device());
  }
  for (const config::PluginUse& use : plan.settings.hooks) {
    hooks_.emplace_back(use, services, plan.settings.runtime.threads, run_.raw());
  }
}

template <class Function, class... Arguments>
void ModelAndHooks::call_back(plugin::Instance& instance, Function function,
                              Arguments... arguments) {
  try {
    instance.call_optional(function, arguments...);
  } catch (const plugin::PluginFailure& failure) {
    if (!tolerates_failures_ || failure.kind() == Failure::Kind::transient) {
      throw;
    }
    if (failed_tables_.insert(instance.table()).second) {
      rank_->child().record(ipc::log_record(
          "warning", fmt::format("a call fails that had succeeded before. The steps are saved all "
                                 "the same, without whatever that call has left undone: {}",
                                 failure.what())));
    }
  }
}

void ModelAndHooks::train(const stoker_batch& batch, runtime::BatchReport& report) {
  model_.call(model_api_.train, model_.object(), &batch, &report);
  if (batch.rows > 0 && report.gradient_finite && !report.has("loss")) {
    throw model_.failure(Failure::Kind::permanent,
                         R"(its `train` must report a metric named "loss")");
  }
}

void ModelAndHooks::evaluate(const stoker_batch& batch, runtime::BatchReport& report) {
  if (!predictor_) {
    model_.call(model_api_.evaluate, model_.object(), &batch, &report);
    return;
  }
  predictor_->begin_batch(batch);
  model_.call(model_api_.predict, model_.object(), &batch, &*predictor_);
  predictor_->end_batch();
}

runtime::MetricSums ModelAndHooks::end_evaluation(const stoker_set* set,
                                                  const stoker_clock& clock) {
  runtime::BatchReport report;
  call_back(model_, model_api_.end_evaluation, set, &clock, &report);
  report.end();
  return report.sums;
}

bool ModelAndHooks::repeats_evaluations() const {
  return model_api_.repeats_evaluations != nullptr &&
         model_api_.repeats_evaluations(model_.object()) != 0;
}

void ModelAndHooks::after_batch(const stoker_batch& batch) {
  for (Hook& hook : hooks_) {
    call_back(hook.instance, hook.api.after_batch, &batch);
  }
}

void ModelAndHooks::after_evaluation(const stoker_set* set, const stoker_clock& clock,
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

bool ModelAndHooks::after_epoch(const stoker_clock& clock) {
  bool has_listener = model_api_.after_epoch != nullptr;
  call_back(model_, model_api_.after_epoch, &clock);
  for (Hook& hook : hooks_) {
    call_back(hook.instance, hook.api.after_epoch, &clock);
    has_listener = has_listener || hook.api.after_epoch != nullptr;
  }
  return has_listener;
}

plugin::SnapshotWriter ModelAndHooks::writer_for(checkpoint::Snapshot& snapshot,
                                                 const std::string& prefix) {
  const auto download = [device = rank_->device()](checkpoint::TensorFile& file, const char* name,
                                                   const DLTensor& tensor) {
    const bool is_on_device = device != nullptr && is_contiguous(tensor) &&
                              tensor.device.device_type == device->driver().where().device_type;
    if (is_on_device) {
      const std::span<char> copy = file.allocate(name, tensor);
      device->transfer(device::Direction::download, copy.data(), data_of(tensor), copy.size());
    }
    return is_on_device;
  };
  return {snapshot, prefix, rank_->world().rank(), secret_marks_, download};
}

std::optional<plugin::PluginFailure> ModelAndHooks::save(checkpoint::Snapshot& snapshot) {
  plugin::SnapshotWriter model_writer = writer_for(snapshot, "");
  model_.call(model_api_.save, model_.object(), &model_writer);
  std::optional<plugin::PluginFailure> failed;
  for (Hook& hook : hooks_) {
    if (hook.api.save == nullptr) {
      continue;
    }
    const std::string prefix = hook.instance.table() + ".";
    plugin::SnapshotWriter writer = writer_for(snapshot, prefix);
    try {
      hook.instance.call(hook.api.save, hook.instance.object(), &writer);
    } catch (const plugin::PluginFailure& failure) {
      if (failure.kind() == Failure::Kind::transient) {
        throw;
      }
      std::erase_if(snapshot.files,
                    [&](const auto& file) { return file.first.starts_with(prefix); });
      std::erase_if(snapshot.per_rank,
                    [&](const std::string& stem) { return stem.starts_with(prefix); });
      failed.emplace(
          failure.kind(),
          fmt::format("{}\nThe checkpoint lacks this hook's state, so a resume starts "
                      "the hook {}.",
                      failure.what(), rank_->world().rank() == 0 ? "anew" : "from rank 0's state"),
          failure.table(), failure.option());
    }
  }
  return failed;
}

std::string ModelAndHooks::model_checksum() {
  checkpoint::Snapshot snapshot;
  plugin::SnapshotWriter writer = writer_for(snapshot, "");
  model_.call(model_api_.save, model_.object(), &writer);
  RunningChecksum sum;
  for (auto& [name, file] : snapshot.files) {
    for (const std::string_view piece : file.pieces()) {
      sum.add(piece);
    }
  }
  return sum.text();
}

std::uint64_t ModelAndHooks::checkpoint_bytes() {
  std::uint64_t bytes = 0;
  model_.call_optional(model_api_.checkpoint_bytes, &bytes);
  return bytes;
}

checkpoint::TensorFile ModelAndHooks::export_weights(const checkpoint::Opened& opened,
                                                     const std::string& folder) {
  if (model_api_.export_weights == nullptr) {
    return opened.group("model").joined();
  }
  checkpoint::Snapshot snapshot;
  plugin::SnapshotWriter writer = writer_for(snapshot, "");
  model_.call(model_api_.export_weights, model_.object(), folder.c_str(), &writer);
  return std::move(snapshot.file("model"));
}

void ModelAndHooks::load(const checkpoint::Opened& opened) {
  plugin::CheckpointReader model_reader(opened, "");
  model_reader.secret_marks = &secret_marks_;
  model_reader.rank = rank_->world().rank();
  model_.call(model_api_.load, model_.object(), &model_reader);
  for (Hook& hook : hooks_) {
    plugin::CheckpointReader reader(opened, hook.instance.table() + ".");
    reader.secret_marks = &secret_marks_;
    reader.rank = model_reader.rank;
    if (hook.api.load != nullptr && reader.has_any_group()) {
      hook.instance.call(hook.api.load, hook.instance.object(), &reader);
    }
  }
}

std::string ModelAndHooks::numerics() { return model_.optional_text(model_api_.numerics); }

}  // namespace stoker::loop
