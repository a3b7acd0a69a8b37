#include "train/archive.hpp"

#include <fmt/core.h>

#include <stoker/cpp/tensor.hpp>

#include "base/json.hpp"
#include "base/packing.hpp"
#include "base/secret_marks.hpp"
#include "base/text.hpp"
#include "base/version.hpp"
#include "checkpoint/selection.hpp"
#include "link/recovery.hpp"
#include "os/clock.hpp"

namespace stoker::train {
namespace {

// No plugin's group has a dot.
constexpr const char* bookmarks_file = "data.streams";

// Workers are recorded only so that a resume can reuse their number.
void warn_if_inexact(link::Child& child, const Value& before, const Value& now) {
  for (const std::string& name : changed_keys(before, now)) {
    if (name != "workers") {
      child.record_for_all(link::log_record(
          "warning",
          fmt::format("the checkpoint was made with {0} = {1}, and this run has {2}: "
                      "it continues, but no longer bit for bit as an undisturbed run would",
                      name, to_json(before[name]), to_json(now[name]))));
    }
  }
}

}  // namespace

Archive::Archive(link::Child& child, const data::Plan& plan, Supply& supply,
                 collective::World& world, LoopState& state)
    : child_(&child),
      plan_(&plan),
      supply_(&supply),
      world_(&world),
      state_(&state),
      store_(child.job().checkpoints),
      conditions_(child.job().identity.conditions) {}

void Archive::open_chosen() {
  const link::Task& task = child_->job().task;
  const std::uint64_t step = task.step;
  opened_ = store_.read_lazily(step, "model", [this] { child_->seat().main.advance(); });
  if (!opened_->damage.empty()) {
    throw bad_input(fmt::format(
        "the checkpoint {} {}; choose another with --checkpoint", store_.path_of(step).string(),
        os::exists(store_.path_of(step)) ? fmt::format("is damaged ({})", opened_->damage)
                                         : "has just been removed"));
  }
  // As after a run's last step, where just these sets are still to be evaluated.
  data::Cursor& cursor = state_->cursor;
  cursor.step = step;
  cursor.epoch = state_->closed_epochs = opened_->manifest["loop"]["cursor"]["epoch"].count();
  cursor.finishing = true;
  for (std::size_t set = 0; set < plan_->sets.size(); ++set) {
    const bool is_wanted = std::ranges::count(task.sets, plan_->sets[set].name) > 0;
    cursor.evaluations[set].done_at_step = is_wanted ? step + 1 : step;
  }
}

bool Archive::open() {
  if (plan_->task != STOKER_TASK_TRAIN) {
    open_chosen();
    return true;
  }
  const auto progress = [this] { child_->seat().main.advance(); };
  if (world_->rank() == 0) {
    store_.sweep();
    opened_ = store_.open_newest(
        [&](const std::string& text) { child_->record(link::log_record("warning", text)); },
        progress);
  }
  const auto step = parse_count(world_->share(opened_ ? std::to_string(opened_->step) : ""));
  if (step && !opened_) {
    opened_ = store_.read(*step, progress);
  }
  if (step && !opened_) {
    throw Failure(
        Failure::Kind::transient,
        fmt::format("it cannot read {}, which rank 0 can; all nodes must share the run's folder",
                    store_.path_of(*step).string()));
  }
  if (opened_) {
    *state_ =
        LoopState::from_value(opened_->manifest["loop"], *plan_, child_->job().identity.tables);
    state_->step_metrics = opened_->manifest["metrics"];
    supply_->quarantine().restore(opened_->manifest["skipped"]);
    restore_bookmarks();
  }
  return opened_.has_value();
}

void Archive::restore_bookmarks() {
  const SecretMarks marks(child_->job().secrets);
  data::Bookmarks::States states;
  if (const auto file = opened_->files.find(bookmarks_file); file != opened_->files.end()) {
    for (const checkpoint::Tensor& tensor : file->second) {
      states.emplace(tensor.name, marks.restore(std::string(tensor.bytes)));
    }
  }
  supply_->bookmarks().restore(states, opened_->manifest["divisions"], state_->cursor);
}

void Archive::gather_bookmarks(checkpoint::Snapshot& snapshot) {
  if (std::ranges::none_of(plan_->sets, &plugin::SetInfo::is_stream)) {
    return;
  }
  const SecretMarks marks(child_->job().secrets);
  Value own = Value::table();
  for (const auto& [name, state] : supply_->bookmarks().own()) {
    // Python's texts are in the first line. The blocks after it must keep their lengths.
    const std::size_t head = std::min(state.find('\n'), state.size());
    own.set(name, marks.mark(state.substr(0, head)) + state.substr(head));
  }
  for (const std::string& packed : world_->finish(world_->begin_exchange(pack(own)))) {
    const Value theirs = unpack<Value>(packed).value();
    for (const auto& [name, state] : theirs.entries()) {
      const Shape shape{std::ssize(state.text())};
      snapshot.files[bookmarks_file].add(
          name, tensor_of(reinterpret_cast<const std::uint8_t*>(state.text().data()), shape));
    }
  }
}

void Archive::restore(Learner& learner) {
  conditions_.set("numerics", learner.numerics());
  const std::optional<checkpoint::Opened> opened = std::exchange(opened_, std::nullopt);
  if (opened) {
    opened->read_with([&] { learner.load(*opened); });
  }
  if (plan_->task != STOKER_TASK_TRAIN) {
    return;
  }
  if (opened) {
    child_->record_for_all(
        link::log_record("info", "resuming from " + store_.path_of(opened->step).string()));
    warn_if_inexact(*child_, opened->manifest["conditions"], conditions_);
  } else if (const link::ProcessPlace& place = child_->job().place;
             place.attempt > 1 && (place.restarted || !place.recovery.skips_sanity_check)) {
    child_->record_for_all(link::log_record(
        "info", "the run has no checkpoint, so its training starts from the beginning"));
  }
  if (child_->job().place.attempt > 1) {
    child_->record_for_all(Value::table({{"type", "rewind"}, {"step", state_->cursor.step}}));
  }
  if (child_->rank() == 0) {
    saver_.emplace(*child_, store_, plan_->settings.checkpoint);
  }
}

void Archive::save(Learner& learner, plugin::Logbook& logbook) {
  if (plan_->task != STOKER_TASK_TRAIN) {
    return;
  }
  if (saver_) {
    saver_->wait_for_room();
  }
  const double start = os::steady_seconds();
  child_->seat().main.enter(link::Phase::saving);
  checkpoint::Snapshot snapshot;
  snapshot.step = state_->cursor.step;
  snapshot.files.try_emplace("model");
  gather_bookmarks(snapshot);
  const std::optional<plugin::PluginFailure> failure = learner.save(saver_ ? &snapshot : nullptr);
  logbook.flush();
  const link::Job& job = child_->job();
  if (saver_) {
    snapshot.manifest = Value::table({{"stoker", version()},
                                      {"metrics", state_->step_metrics},
                                      {"fixed", job.identity.fixed},
                                      {"data", job.identity.data},
                                      {"conditions", conditions_},
                                      {"skipped", supply_->quarantine().to_value()},
                                      {"divisions", supply_->bookmarks().divisions()},
                                      {"loop", state_->to_value(*plan_, job.identity.tables)}});
    saver_->save(std::move(snapshot), start);
  }
  if (failure) {
    throw plugin::PluginFailure(*failure);
  }
  // Snapshots that queue for the disk would pass for a leak.
  if (!job.audited.is_null()) {
    wait_until_written();
  }
}

void Archive::wait_until_written() {
  if (saver_) {
    saver_->wait_until_written();
  }
}

void Archive::describe_in(Value& result) const {
  result.set("checkpoint", store_.path_of(state_->cursor.step).filename().string());
  if (const std::optional<checkpoint::Kept> best = saver_ ? saver_->best() : std::nullopt) {
    result.set("best",
               checkpoint::describe_best(store_, *best, plan_->settings.checkpoint.best_metric));
  }
}

}  // namespace stoker::train
