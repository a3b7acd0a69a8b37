#include "tools/report/time_split.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "foundation/base/text.hpp"

namespace stoker::report {

void TimeSplit::note(const Value& record, bool is_undone) {
  const std::string& type = record["type"].text();
  const double time = record["time"].real();
  if (type == "config") {
    close_gap(latest_time_);
    accounted_until_ = time;
    is_recovering_ = false;
  } else if (type == "start") {
    is_starting_ = true;
  } else if (type == "incident") {
    is_recovering_ = true;
  } else if (type == "end") {
    // The record's own time is not used, since `stoker sync` may end a killed run much later.
    close_gap(latest_time_);
    accounted_until_ = time;
  } else if (record.has("spent")) {
    // Only the first window has a real gap before it. Later gaps are jitter in the records' times.
    if (std::exchange(is_starting_, false)) {
      close_gap(time - record["spent"]["all"].real());
      is_recovering_ = false;
    }
    note_window(record["spent"], is_undone);
    accounted_until_ = time;
  }
  latest_time_ = time;
}

void TimeSplit::close_gap(double until) {
  (is_recovering_ ? recovery_ : overhead_) +=
      accounted_until_ > 0 ? std::max(until - accounted_until_, 0.0) : 0;
}

void TimeSplit::note_window(const Value& spent, bool is_undone) {
  if (is_undone) {
    recovery_ += spent["all"].real();
    return;
  }
  // If the rank has outlived an incident, a loader failed, and the wait for data was recovery.
  (std::exchange(is_recovering_, false) ? recovery_ : data_) += spent["data"].real();
  communication_ += spent["ranks"].real();
  saving_ += spent["saving"].real();
  compute_ += std::max(
      spent["all"].real() - spent["data"].real() - spent["ranks"].real() - spent["saving"].real(),
      0.0);
}

Value TimeSplit::to_value() const {
  return Value::table({{"compute", compute_},
                       {"data", data_},
                       {"communication", communication_},
                       {"saving", saving_},
                       {"recovery", recovery_},
                       {"starting and ending", overhead_}});
}

std::vector<std::string> TimeSplit::advice(const Value& settings) const {
  constexpr double noticeable_percent = 10;
  // A short run's first batch would be taken for a bottleneck.
  const double training = std::max(compute_ + data_ + communication_ + saving_, 1.0);
  std::vector<std::string> lines;
  if (const double percent = 100 * data_ / training;
      percent > noticeable_percent && settings.has("script.command")) {
    lines.push_back(
        fmt::format("Data is a bottleneck: the script waited for it {:.0f}% of the time. "
                    "Raise its DataLoader's num_workers, and set persistent_workers.",
                    percent));
  } else if (percent > noticeable_percent) {
    const std::uint64_t workers = settings["data.workers"].count_or(0);
    lines.push_back(
        fmt::format("Data is a bottleneck: the model waited for it {:.0f}% of the time, with {} a "
                    "rank. Try data.workers={}, and lower runtime.threads "
                    "if no core is free. If the waits come in bursts, raise data.prefetch. If more "
                    "loaders don't help, store the samples as they are used, or "
                    "on a faster disk. `stoker bench CONFIG` measures the data alone.",
                    percent, counted(workers, "loader"), std::max<std::uint64_t>(2 * workers, 1)));
  }
  if (const double percent = 100 * communication_ / training; percent > 2 * noticeable_percent) {
    lines.push_back(
        fmt::format("The first rank waited for the others {:.0f}% of the time. Raise "
                    "data.batch_size or use fewer ranks, and look in "
                    "`stoker logs` for a warning of a slow one.",
                    percent));
  }
  if (const double percent = 100 * saving_ / training; percent > noticeable_percent) {
    lines.push_back(
        fmt::format("Saving held up training {:.0f}% of the time. Raise checkpoint.every_steps, or "
                    "put the run on a faster disk.",
                    percent));
  }
  return lines;
}

}  // namespace stoker::report
