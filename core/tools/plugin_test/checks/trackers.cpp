#include "tools/plugin_test/checks/trackers.hpp"

#include <fmt/core.h>

#include "foundation/os/clock.hpp"
#include "foundation/os/random.hpp"
#include "host/tracking/tracker.hpp"
#include "tools/plugin_test/checks/leak_tracker.hpp"
#include "tools/plugin_test/checks/sample_run.hpp"

namespace stoker::plugin_test {
namespace {

// One sample run of a tracker, in a folder of its own.
class TrackerRun {
 public:
  TrackerRun(config::PluginUse use, const std::vector<std::string>& path_options, os::Path folder,
             plugin::Services& services)
      : use_(std::move(use)), folder_(std::move(folder)), services_(&services) {
    os::make_folders(folder_ / "run");
    std::filesystem::current_path(folder_);
    for (const std::string& name : path_options) {
      use_.options.set(name, moved(std::as_const(use_.options)[name]));
    }
    if (services.in_python.has(use_.plugin) && use_.options.has("args")) {
      use_.options.set("args", moved(std::as_const(use_.options)["args"]));
    }
    run_ = Value::table({{"id", os::random_token()},
                         {"name", "stoker-plugins-test"},
                         {"folder", (folder_ / "run").string()},
                         {"host", "localhost"},
                         {"started", os::unix_seconds()}});
  }

  void start_instance() {
    tracker_.reset();
    tracker_.emplace(use_, *services_);
    tracker_->destination();
    tracker_->open(run_, notes_);
    keep_notes();
  }
  void end_instance() { tracker_.reset(); }
  void keep_notes() { notes_ = tracker_->notes(); }

  void deliver(const Batch& batch) {
    std::vector<const tracking::Event*> events;
    for (const tracking::Event& event : batch) {
      events.push_back(&event);
    }
    services_->thread_status->advance();
    if (tracking::may_upload(batch.front().kind)) {
      tracker_->upload(batch.front());
    }
    tracker_->deliver(events);
  }

  Traces traces() const { return Traces(folder_); }

 private:
  // Moves paths into the folder. A small file is copied along, since the tracker may read it.
  Value moved(const Value& value) {
    constexpr std::uintmax_t most_bytes = 1U << 20U;
    if (!value.is(Value::Type::text)) {
      Value all = value.is(Value::Type::list) ? Value::list() : value;
      for (const Value& item : value.items()) {
        all.push(moved(item));
      }
      for (const auto& [key, item] : value.entries()) {
        all.set(key, moved(item));
      }
      return all;
    }
    const os::Path from = value.text();
    // Among a Python tracker's arguments, only absolute paths are known to be paths.
    if (!from.is_absolute()) {
      return value;
    }
    const os::Path to = folder_ / std::to_string(++paths_) / from.filename();
    std::error_code ignored;
    os::make_folders(std::filesystem::is_directory(from, ignored) ? to : to.parent_path());
    if (std::filesystem::file_size(from, ignored) <= most_bytes) {
      std::filesystem::copy_file(from, to, ignored);
    }
    return to.string();
  }

  config::PluginUse use_;
  os::Path folder_;
  plugin::Services* services_;
  Value run_;
  Value notes_ = Value::table();
  std::size_t paths_ = 0;
  std::optional<tracking::Tracker> tracker_;
};

class TrackerTrial {
 public:
  TrackerTrial(std::string table, ipc::Child& child, const os::Path& scratch)
      : table_(std::move(table)), child_(&child), sample_run_(write_sample_run(scratch)) {
    for (const Batch& batch : sample_run_) {
      if (batch.front().kind == STOKER_EVENT_REWIND) {
        metrics_before_rewind_ = metrics_.size();
        rewind_step_ = batch.front().step;
      }
      for (const tracking::Event& event : batch) {
        if (event.kind == STOKER_EVENT_METRIC) {
          metrics_.push_back(&event);
        }
      }
    }
  }

  // Returns false if the remaining checks can't run.
  bool deliver_once(TrackerRun& run) {
    run.start_instance();
    std::optional<Traces> early;
    for (const Batch& batch : sample_run_) {
      if (batch.front().kind == STOKER_EVENT_ALERT) {
        early = run.traces();
        report("runs", "");
      }
      try {
        run.deliver(batch);
      } catch (const Failure& failure) {
        if (!early) {
          throw;
        }
        report("rewind", fmt::format("it failed at step {}, after the run went back to step {}: {}",
                                     batch.front().step, rewind_step_, failure.what()));
        return false;
      }
    }
    run.end_instance();
    once_ = run.traces();
    judge_delivery(early.value());
    return true;
  }

  void deliver_twice(TrackerRun& run) {
    const auto replay = [&](const Batch& batch) {
      run.start_instance();
      run.deliver(batch);
      // This imitates a process that dies before its position in the journal is stored.
      run.start_instance();
      run.deliver(batch);
      run.keep_notes();
      run.end_instance();
    };
    auto next = sample_run_.begin();
    try {
      for (; next->front().kind != STOKER_EVENT_METRIC; ++next) {
        replay(*next);
      }
      check_lifetimes(*child_, table_, [&] {
        replay(*next++);
        return true;
      });
      std::for_each(next, sample_run_.end(), replay);
    } catch (const Failure& failure) {
      return report("replay", fmt::format("it failed when a fresh instance got a batch again: {}",
                                          failure.what()));
    }
    judge_replay(run.traces());
  }

 private:
  void report(const char* check, const std::string& problem) const {
    send_record(*child_,
                finding(table_, check, problem.empty() ? Verdict::ok : Verdict::failed, problem));
  }

  bool survives(std::size_t at) const {
    return at >= metrics_before_rewind_ || metrics_[at]->step <= rewind_step_;
  }

  void judge_delivery(const Traces& early) const {
    std::string held_back;
    std::string lost;
    bool keeps_all = true;
    for (std::size_t at = 0; at < metrics_.size(); ++at) {
      const tracking::Event& metric = *metrics_[at];
      const bool is_kept = once_->of_value(metric.value) > 0;
      if (at < metrics_before_rewind_ && survives(at)) {
        keeps_all = keeps_all && is_kept;
      }
      if (at < metrics_before_rewind_ && is_kept && early.of_value(metric.value) == 0) {
        held_back = fmt::format(
            "the metric of step {} reached its file only after the call that "
            "delivered it had returned",
            metric.step);
      }
      if (at >= metrics_before_rewind_ && keeps_all && !is_kept && lost.empty()) {
        lost =
            fmt::format("it dropped the new value of step {}, after the run went back to step {}",
                        metric.step, rewind_step_);
      }
    }
    report_on_traces("rewind", lost);
    report_on_traces("durable", held_back);
  }

  void report_on_traces(const char* check, const std::string& problem) const {
    if (leaves_traces()) {
      report(check, problem);
    } else {
      send_record(*child_,
                  finding(table_, check, Verdict::untested,
                          "it takes the calls, but leaves no metrics in files that can be read"));
    }
  }

  bool leaves_traces() const {
    return std::ranges::any_of(metrics_, [&](const tracking::Event* metric) {
      return once_->of_value(metric->value) > 0;
    });
  }

  void judge_replay(const Traces& twice) const {
    for (std::size_t at = 0; at < metrics_.size(); ++at) {
      const tracking::Event& metric = *metrics_[at];
      const std::size_t usual = once_->of_value(metric.value);
      const std::size_t found = twice.of_value(metric.value);
      if (survives(at) && usual > 0 && found == 0) {
        return report("replay", fmt::format("the metric of step {} is gone after a fresh instance "
                                            "has taken over",
                                            metric.step));
      }
      if (usual > 0 && found > usual && !twice.has_seq(metric.after.seq)) {
        return report("replay", fmt::format("the metric of step {} is stored twice, with nothing "
                                            "to mark the repeat",
                                            metric.step));
      }
    }
    report_on_traces("replay", "");
  }

  std::string table_;
  ipc::Child* child_;
  std::vector<Batch> sample_run_;
  std::vector<const tracking::Event*> metrics_;
  std::size_t metrics_before_rewind_ = 0;
  std::uint64_t rewind_step_ = 0;
  std::optional<Traces> once_;
};

}  // namespace

void try_tracker(const config::PluginUse& use, const std::vector<std::string>& path_options,
                 const os::Path& scratch, plugin::Services& services) {
  os::make_folders(scratch);
  TrackerTrial trial(use.table, *services.child, scratch);
  if (TrackerRun once(use, path_options, scratch / "once", services); trial.deliver_once(once)) {
    TrackerRun twice(use, path_options, scratch / "twice", services);
    trial.deliver_twice(twice);
  }
}

}  // namespace stoker::plugin_test
