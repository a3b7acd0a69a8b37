#include "supervisor/policy/snapshot_schedule.hpp"

#include <algorithm>
#include <utility>

namespace stoker::supervisor {
namespace {

// A snapshot also costs what is not measured, such as cold caches, and must stay under 1%.
constexpr double interval_per_cost = 125;
constexpr double least_interval_seconds = 0.1;
constexpr double first_snapshot_seconds = 1;
constexpr double least_checkpoint_seconds = 60;

}  // namespace

void SnapshotSchedule::begin_attempt() {
  awaited_.reset();
  parts_.clear();
}

std::optional<std::uint64_t> SnapshotSchedule::take_request(double now) {
  due_time_ = due_time_.value_or(now + first_snapshot_seconds);
  if (!is_on_ || lacks_memory_ || awaited_ || now < *due_time_) {
    return std::nullopt;
  }
  // The lowest bit names the slot that doesn't hold the latest snapshot.
  return awaited_ = 2 * ++requests_ + (latest_ ? 1 - latest_->id.number % 2 : 0);
}

bool SnapshotSchedule::add(const ipc::SnapshotTaken& part, double now) {
  if (part.id.number != awaited_) {
    return false;
  }
  parts_.push_back(part);
  if (parts_.size() < part.ranks) {
    return false;
  }
  const std::vector<ipc::SnapshotTaken> parts = std::exchange(parts_, {});
  awaited_.reset();
  const double seconds = std::ranges::max(parts, {}, &ipc::SnapshotTaken::seconds).seconds;
  // One long pause, such as a garbage collection, must not put snapshots off for minutes.
  const double usual = std::min(seconds, std::exchange(last_seconds_, seconds).value_or(seconds));
  due_time_ = now + std::max(interval_per_cost * usual, least_interval_seconds);
  const auto is_usable = [&](const auto& each) {
    return each.id.step == part.id.step && each.is_sound && each.shortage.empty();
  };
  if (part.id.step <= saved_step_ || !std::ranges::all_of(parts, is_usable)) {
    return false;
  }
  latest_ = {part.id, part.ranks, now};
  return true;
}

void SnapshotSchedule::on_checkpoint(std::uint64_t step, double seconds, double now) {
  saved_step_ = step;
  save_seconds_ = seconds;
  if (latest_ && latest_->id.step <= step) {
    latest_.reset();
  }
  if (lacks_memory_) {
    due_time_ = now + std::max(interval_per_cost * seconds, least_checkpoint_seconds);
  }
}

bool SnapshotSchedule::give_up(double now) {
  if (std::exchange(lacks_memory_, true)) {
    return false;
  }
  begin_attempt();
  latest_.reset();
  due_time_ = now + least_checkpoint_seconds;
  return true;
}

bool SnapshotSchedule::take_checkpoint_request(double now) {
  if (!lacks_memory_ || now < due_time_) {
    return false;
  }
  due_time_ = now + std::max(interval_per_cost * save_seconds_, least_checkpoint_seconds);
  return true;
}

}  // namespace stoker::supervisor
