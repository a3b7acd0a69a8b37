#include "supervisor/watching/resource_monitor.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstdint>
#include <map>
#include <mutex>

#include "foundation/base/units.hpp"
#include "foundation/os/usage.hpp"
#include "supervisor/watching/trend.hpp"

namespace stoker::supervisor {
namespace resources {

struct Gauge {
  Trend trend;
  std::optional<std::uint64_t> room_at_warning;

  // Warns once a tenth of the room is used up, and again whenever half of the rest is.
  bool deserves_warning(const Trend::Growth& growth, std::uint64_t room) {
    if (room_at_warning ? room >= *room_at_warning / 2 : growth.amount < room / 9) {
      return false;
    }
    room_at_warning = room;
    return true;
  }
};

struct Tracked {
  Gauge memory;
  Gauge files;
  bool is_starting = true;
  os::Usage latest{};
  // The kernel's count of OOM kills at a time before the process was last seen alive.
  std::uint64_t oom_kills_survived = 0;
  bool killed_for_memory = false;
};

std::string time_to_fill(const Trend::Growth& growth, std::uint64_t room) {
  return rough_duration(growth.seconds * static_cast<double>(room) /
                        static_cast<double>(growth.amount));
}

}  // namespace resources

using resources::time_to_fill;
using resources::Tracked;

// The mutex is never held across a read of a file.
struct ResourceMonitor::State {
  std::optional<os::OomCounter> oom_counter;
  std::uint64_t oom_kills = 0;

  std::mutex mutex;
  std::map<pid_t, Tracked> by_pid;
  std::vector<std::string> warnings;
  double cpu_seconds = 0;  // since the last reading
  double read_time = 0;
  double sample_time = 0;

  void sample_all(const std::vector<Watched>& processes, double now) {
    // The kernel counts a kill just before it sends it, so only the previous count is certain.
    const std::uint64_t survived = std::exchange(oom_kills, oom_counter->read());
    std::unique_lock lock(mutex);
    std::erase_if(by_pid, [&](const auto& entry) {
      return std::ranges::count(processes, entry.first, &Watched::pid) == 0;
    });
    for (const Watched& watched : processes) {
      const auto [entry, is_new] = by_pid.try_emplace(watched.pid);
      Tracked& tracked = entry->second;
      lock.unlock();
      const std::optional<os::Usage> usage = os::usage_of(watched.pid);
      lock.lock();
      if (usage || is_new) {
        tracked.oom_kills_survived = std::max(tracked.oom_kills_survived, survived);
      }
      if (usage) {
        if (std::exchange(tracked.is_starting, watched.is_starting) && !watched.is_starting) {
          tracked.memory = tracked.files = {};
        }
        // A process may have run long before its first sample, as a spare has.
        const os::Usage before = std::exchange(tracked.latest, *usage);
        cpu_seconds += before.memory_bytes > 0 ? usage->cpu_seconds - before.cpu_seconds : 0;
        sample_time = now;
        tracked.memory.trend.add({now, usage->memory_bytes});
        tracked.files.trend.add({now, usage->open_files});
        lock.unlock();
        if (!watched.is_starting) {
          warn_of_growth(watched, *usage, tracked);
        }
        lock.lock();
      }
    }
  }

  void warn_of_growth(const Watched& watched, const os::Usage& usage, Tracked& tracked) {
    constexpr std::uint64_t negligible_bytes = 8U << 20U;
    std::vector<std::string> found;
    if (const auto growth = tracked.memory.trend.steady_growth();
        growth && growth->amount > negligible_bytes) {
      const os::MemoryRoom room = os::room_for_memory(watched.pid, usage);
      if (tracked.memory.deserves_warning(*growth, room.bytes)) {
        found.push_back(fmt::format(
            "the memory of {} has grown steadily, by {} in {}, to {}; at that rate the {} that {} "
            "leaves will be gone in {}. Its code may be leaking",
            watched.label, rough_size(growth->amount), rough_duration(growth->seconds),
            rough_size(usage.memory_bytes), rough_size(room.bytes), room.limited_by,
            time_to_fill(*growth, room.bytes)));
      }
    }
    if (const auto growth = tracked.files.trend.steady_growth()) {
      const std::uint64_t room = os::room_for_files(watched.pid, usage);
      if (tracked.files.deserves_warning(*growth, room)) {
        found.push_back(fmt::format(
            "the open files of {} have grown steadily, by {} in {}, to {}; at that rate it will "
            "reach its limit of {} (ulimit -n) in {}. Its code may be leaking",
            watched.label, growth->amount, rough_duration(growth->seconds), usage.open_files,
            usage.open_files + room, time_to_fill(*growth, room)));
      }
    }
    const std::scoped_lock lock(mutex);
    warnings.insert(warnings.end(), found.begin(), found.end());
  }

  void judge_kill(pid_t pid) {
    const std::uint64_t before = std::exchange(oom_kills, oom_counter->read());
    const std::scoped_lock lock(mutex);
    Tracked& victim = by_pid.try_emplace(pid, Tracked{{}, {}, true, {}, before}).first->second;
    victim.killed_for_memory = oom_kills > victim.oom_kills_survived;
    // That kill is now accounted for.
    const std::uint64_t accounted = victim.oom_kills_survived + (victim.killed_for_memory ? 1 : 0);
    for (auto& [other, tracked] : by_pid) {
      tracked.oom_kills_survived = std::max(tracked.oom_kills_survived, accounted);
    }
  }
};

ResourceMonitor::ResourceMonitor(double now) : state_(std::make_shared<State>()) {
  state_->read_time = state_->sample_time = now;
  queue_.post([state = state_] { state->oom_kills = state->oom_counter.emplace().read(); }, 0);
}

bool ResourceMonitor::is_due(double now) const {
  return now >= next_time_ && queue_.backlog() == 0;
}

void ResourceMonitor::sample(std::vector<Watched> processes, double now) {
  constexpr double interval_seconds = 0.25;
  next_time_ = now + interval_seconds;
  queue_.post([state = state_, processes = std::move(processes), now] {
    state->sample_all(processes, now);
  });
}

std::vector<std::string> ResourceMonitor::take_warnings() {
  const std::scoped_lock lock(state_->mutex);
  return std::exchange(state_->warnings, {});
}

bool ResourceMonitor::was_killed_for_memory(pid_t pid) {
  constexpr double moment_seconds = 1;
  queue_.post([state = state_, pid] { state->judge_kill(pid); });
  queue_.wait_for_backlog(0, moment_seconds);
  const std::scoped_lock lock(state_->mutex);
  const auto entry = state_->by_pid.find(pid);
  return entry != state_->by_pid.end() && entry->second.killed_for_memory;
}

Value ResourceMonitor::readings() {
  const std::scoped_lock lock(state_->mutex);
  const double seconds =
      state_->sample_time - std::exchange(state_->read_time, state_->sample_time);
  if (seconds <= 0) {
    return Value::table();
  }
  os::Usage sum;
  for (const auto& [pid, tracked] : state_->by_pid) {
    sum.memory_bytes += tracked.latest.memory_bytes;
    sum.open_files += tracked.latest.open_files;
  }
  return Value::table({{"cpu_cores", std::exchange(state_->cpu_seconds, 0) / seconds},
                       {"memory_bytes", sum.memory_bytes},
                       {"open_files", sum.open_files}});
}

std::string ResourceMonitor::trends_text(pid_t pid, double now) const {
  const std::scoped_lock lock(state_->mutex);
  const auto entry = state_->by_pid.find(pid);
  const Tracked tracked = entry != state_->by_pid.end() ? entry->second : Tracked();
  const std::vector<Trend::Point> memory = tracked.memory.trend.outline();
  const std::vector<Trend::Point> files = tracked.files.trend.outline();
  std::string text = memory.empty() ? "  too short a life to be measured\n" : "";
  for (std::size_t at = 0; at < memory.size(); ++at) {
    text += fmt::format("  {:>7} ago  {:>10}  {:>5} open files\n",
                        rough_duration(now - memory[at].time), rough_size(memory[at].value),
                        files[at].value);
  }
  return text;
}

}  // namespace stoker::supervisor
