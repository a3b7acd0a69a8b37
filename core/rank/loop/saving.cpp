// What the training loop keeps in a checkpoint, and how it resumes from one.

#include <fmt/core.h>

#include <stoker/cpp/tensor.hpp>

#include "foundation/base/json.hpp"
#include "foundation/base/version.hpp"
#include "foundation/os/clock.hpp"
#include "rank/loop/trainer.hpp"
#include "storage/checkpoint/selection.hpp"

namespace stoker::loop {
namespace {

// This name can't clash with a plugin's group, since group names have no dot.
constexpr const char* stream_states_file = "data.streams";

// The number of workers doesn't affect results. It is stored only so that a resume can reuse it.
void warn_if_inexact(ipc::Child& child, const Value& before, const Value& now) {
  for (const std::string& name : changed_keys(before, now)) {
    if (name != "workers") {
      child.record_for_all(ipc::log_record(
          "warning",
          fmt::format("the checkpoint was made with {0} = {1}, and this run has {2}: "
                      "it continues, but no longer bit for bit as an undisturbed run would",
                      name, to_json(before[name]), to_json(now[name]))));
    }
  }
}

void add_stream_states(checkpoint::Snapshot& snapshot, const data::StreamStates::States& states,
                       const ipc::Child& child) {
  const SecretMarks marks(child.job().secrets);
  if (child.rank() == 0 || !states.empty()) {
    snapshot.per_rank.insert(stream_states_file);
  }
  for (const auto& [name, state] : states) {
    // A Python state has its strings in line 1. The binary blocks after it must keep their lengths.
    const std::size_t head = std::min(state.find('\n'), state.size());
    const std::string marked = marks.mark(state.substr(0, head)) + state.substr(head);
    const Shape shape{std::ssize(marked)};
    snapshot.file(stream_states_file)
        .add(name, tensor_of(reinterpret_cast<const std::uint8_t*>(marked.data()), shape));
  }
}

// A rank may go on from another rank's state, so it reads the files of all ranks.
data::StreamStates::States read_stream_states(const checkpoint::Opened& opened,
                                              const ipc::Child& child) {
  const SecretMarks marks(child.job().secrets);
  data::StreamStates::States states;
  for (const auto& [stem, tensors] : opened.files) {
    if (stem.starts_with(stream_states_file)) {
      for (const checkpoint::Tensor& tensor : tensors) {
        states.emplace(tensor.name, marks.restore(std::string(tensor.bytes)));
      }
    }
  }
  return states;
}

}  // namespace

void Trainer::restore_loop(const checkpoint::Opened& opened) {
  const ipc::Child& child = rank_->child();
  state_ = LoopState::from_value(opened.manifest["loop"], plan_, child.job().identity.tables);
  state_.step_metrics = opened.manifest["metrics"];
  batches_.source().quarantine().restore(opened.manifest["skipped"]);
  batches_.source().stream_states().restore(read_stream_states(opened, child),
                                            opened.manifest["divisions"], state_.cursor);
}

void Trainer::restore_plugins(const std::optional<checkpoint::Opened>& opened) {
  ipc::Child& child = rank_->child();
  const ipc::ProcessPlace& place = child.job().place;
  conditions_.set("numerics", model_->numerics());
  if (opened) {
    opened->read_with([&] { model_->load(*opened); });
    child.record_for_all(ipc::log_record(
        "info", "resuming from " + (opened->folder.empty()
                                        ? fmt::format("the snapshot of step {}", opened->step)
                                        : opened->folder.string())));
    warn_if_inexact(child, opened->manifest["conditions"], conditions_);
  } else if (place.attempt > 1 && (place.restarted || !place.recovery.skips_sanity_check)) {
    child.record_for_all(ipc::log_record(
        "info", "the run has no checkpoint, so its training starts from the beginning"));
  }
  if (place.attempt > 1) {
    child.record_for_all(Value::table({{"type", "rewind"}, {"step", state_.cursor.step}}));
  }
}

std::optional<plugin::PluginFailure> Trainer::fill(checkpoint::Snapshot& snapshot) {
  const ipc::RunIdentity& identity = rank_->child().job().identity;
  runtime::BatchSource& source = batches_.source();
  add_stream_states(snapshot, source.stream_states().own(), rank_->child());
  std::optional<plugin::PluginFailure> failure = model_->save(snapshot);
  rank_->services().plugin_log.flush();
  snapshot.manifest = Value::table({{"stoker", version()},
                                    {"metrics", state_.step_metrics},
                                    {"fixed", identity.fixed},
                                    {"data", identity.data},
                                    {"conditions", conditions_},
                                    {"skipped", source.quarantine().to_value()},
                                    {"divisions", source.stream_states().divisions()},
                                    {"loop", state_.to_value(plan_, identity.tables)}});
  return failure;
}

void Trainer::save() {
  const device::Range range(rank_->device(), "stoker: save");
  // Wait for the results of all batches, so that a non-finite loss is found before the save.
  batches_.synchronize();
  const double start = os::steady_seconds();
  checkpoint::Snapshot snapshot = checkpointer_.begin(state_.cursor.step);
  const std::optional<plugin::PluginFailure> failure = fill(snapshot);
  checkpointer_.commit(std::move(snapshot));
  if (failure) {
    throw plugin::PluginFailure(*failure);
  }

  metrics_.note_checkpoint();
  metrics_.meter().count_save(os::steady_seconds() - start);
  unsaved_ = save_is_due_ = false;
}

void Trainer::take_snapshot() {
  const device::Range range(rank_->device(), "stoker: snapshot");
  batches_.synchronize();
  const double start = os::steady_seconds();
  checkpoint::Snapshot snapshot =
      checkpointer_.begin_in_memory(std::exchange(due_snapshot_, 0), state_.cursor.step);
  const bool is_whole = !fill(snapshot);
  checkpointer_.keep_in_memory(std::move(snapshot), is_whole);
  metrics_.note_snapshot();
  metrics_.meter().count_save(os::steady_seconds() - start);
}

void Trainer::describe_checkpoints(Value& result) {
  const checkpoint::Store& store = checkpointer_.store();
  result.set("checkpoint", store.path_of(state_.cursor.step).filename().string());
  if (const std::optional<checkpoint::Kept> best = checkpointer_.saver().best()) {
    result.set("best",
               checkpoint::describe_best(store, *best, plan_.settings.checkpoint.best_metric));
  }
}

}  // namespace stoker::loop
