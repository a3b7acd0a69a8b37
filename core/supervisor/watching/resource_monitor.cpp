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

  // Once a tenth of the room has gone, and again whenever half of the rest has.
  bool deserves_warning(const Trend::Growth& growth, std::uint64_t room) {
    if (room_at_warning ? room >= *room_at_warning / 2 : growth.amount < room / 9) {
      return false;
    }
    room_at_warning = room;
    return true;
  }
};

struct Chart {
  Gauge memory;
  Gauge files;
  bool is_starting = true;
  os::Usage latest{};
  // The kernel's count at a time before the process was last seen well.
  std::uint64_t oom_kills_survived = 0;
  bool killed_for_memory = false;
};

std::string time_to_fill(const Trend::Growth& growth, std::uint64_t room) {
  return rough_duration(growth.seconds * static_cast<double>(room) /
                        static_cast<double>(growth.amount));
}

}  // namespace resources

using resources::Chart;
using resources::time_to_fill;

// The mutex is never held across a read of a file.
struct ResourceMonitor::Charts {
  std::optional<os::OomCounter> oom_counter;
  std::uint64_t oom_kills = 0;

  std::mutex mutex;
  std::map<pid_t, Chart> by_pid;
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
      Chart& chart = entry->second;
      lock.unlock();
      const std::optional<os::Usage> usage = os::usage_of(watched.pid);
      lock.lock();
      if (usage || is_new) {
        chart.oom_kills_survived = std::max(chart.oom_kills_survived, survived);
      }
      if (usage) {
        if (std::exchange(chart.is_starting, watched.is_starting) && !watched.is_starting) {
          chart.memory = chart.files = {};
        }
        cpu_seconds += usage->cpu_seconds - std::exchange(chart.latest, *usage).cpu_seconds;
        sample_time = now;
        chart.memory.trend.add({now, usage->memory_bytes});
        chart.files.trend.add({now, usage->open_files});
        lock.unlock();
        if (!watched.is_starting) {
          warn_of_growth(watched, *usage, chart);
        }
        lock.lock();
      }
    }
  }

  void warn_of_growth(const Watched& watched, const os::Usage& usage, Chart& chart) {
    constexpr std::uint64_t negligible_bytes = 8U << 20U;
    std::vector<std::string> found;
    if (const auto growth = chart.memory.trend.steady_growth();
        growth && growth->amount > negligible_bytes) {
      const os::MemoryRoom room = os::room_for_memory(watched.pid, usage);
      if (chart.memory.deserves_warning(*growth, room.bytes)) {
        found.push_back(fmt::format(
            "the memory of {} has grown steadily, by {} in {}, to {}; at that rate the {} that {} "
            "leaves will be gone in {}. A plugin may be leaking",
            watched.label, rough_size(growth->amount), rough_duration(growth->seconds),
            rough_size(usage.memory_bytes), rough_size(room.bytes), room.limited_by,
            time_to_fill(*growth, room.bytes)));
      }
    }
    if (const auto growth = chart.files.trend.steady_growth()) {
      const std::uint64_t room = os::room_for_files(watched.pid, usage);
      if (chart.files.deserves_warning(*growth, room)) {
        found.push_back(fmt::format(
            "the open files of {} have grown steadily, by {} in {}, to {}; at that rate it will "
            "reach its limit of {} (ulimit -n) in {}. A plugin may be leaking",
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
    Chart& victim = by_pid.try_emplace(pid, Chart{{}, {}, true, {}, before}).first->second;
    victim.killed_for_memory = oom_kills > victim.oom_kills_survived;
    // That kill is now accounted for.
    const std::uint64_t accounted = victim.oom_kills_survived + (victim.killed_for_memory ? 1 : 0);
    for (auto& [other, chart] : by_pid) {
      chart.oom_kills_survived = std::max(chart.oom_kills_survived, accounted);
    }
  }
};

ResourceMonitor::ResourceMonitor(double now) : charts_(std::make_shared<Charts>()) {
  charts_->read_time = charts_->sample_time = now;
  queue_.post([charts = charts_] { charts->oom_kills = charts->oom_counter.emplace().read(); }, 0);
}

bool ResourceMonitor::is_due(double now) const {
  return now >= next_time_ && queue_.backlog() == 0;
}

void ResourceMonitor::sample(std::vector<Watched> processes, double now) {
  constexpr double interval_seconds = 0.25;
  next_time_ = now + interval_seconds;
  queue_.post([charts = charts_, processes = std::move(processes), now] {
    charts->sample_all(processes, now);
  });
}

std::vector<std::string> ResourceMonitor::take_warnings() {
  const std::scoped_lock lock(charts_->mutex);
  return std::exchange(charts_->warnings, {});
}

bool ResourceMonitor::was_killed_for_memory(pid_t pid) {
  constexpr double moment_seconds = 1;
  queue_.post([charts = charts_, pid] { charts->judge_kill(pid); });
  queue_.wait_for_backlog(0, moment_seconds);
  const std::scoped_lock lock(charts_->mutex);
  const auto entry = charts_->by_pid.find(pid);
  return entry != charts_->by_pid.end() && entry->second.killed_for_memory;
}

Value ResourceMonitor::readings() {
  const std::scoped_lock lock(charts_->mutex);
  const double seconds =
      charts_->sample_time - std::exchange(charts_->read_time, charts_->sample_time);
  if (seconds <= 0) {
    return Value::table();
  }
  os::Usage sum;
  for (const auto& [pid, chart] : charts_->by_pid) {
    sum.memory_bytes += chart.latest.memory_bytes;
    sum.open_files += chart.latest.open_files;
  }
  return Value::table({{"cpu_cores", std::exchange(charts_->cpu_seconds, 0) / seconds},
                       {"memory_bytes", sum.memory_bytes},
                       {"open_files", sum.open_files}});
}

std::string ResourceMonitor::trends_text(pid_t pid, double now) const {
  const std::scoped_lock lock(charts_->mutex);
  const auto entry = charts_->by_pid.find(pid);
  const Chart chart = entry != charts_->by_pid.end() ? entry->second : Chart();
  const std::vector<Trend::Point> memory = chart.memory.trend.outline();
  const std::vector<Trend::Point> files = chart.files.trend.outline();
  std::string text = memory.empty() ? "  too short a life to be measured\n" : "";
  for (std::size_t at = 0; at < memory.size(); ++at) {
    text += fmt::format("  {:>7} ago  {:>10}  {:>5} open files\n",
                        rough_duration(now - memory[at].time), rough_size(memory[at].value),
                        files[at].value);
  }
  return text;
}

}  // namespace stoker::supervisor
