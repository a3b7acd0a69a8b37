#include "tools/sweep/pool.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <unistd.h>

#include <algorithm>

#include "foundation/base/text.hpp"
#include "foundation/os/clock.hpp"
#include "foundation/os/install.hpp"
#include "foundation/os/spawn.hpp"
#include "foundation/printing/table.hpp"
#include "ipc/launch.hpp"
#include "supervisor/loop/keeper.hpp"
#include "tools/sweep/space.hpp"

namespace stoker::sweep {
namespace {

std::string visible_devices(const Slot& slot) {
  const char* given = std::getenv("CUDA_VISIBLE_DEVICES");
  const std::vector<std::string> ours = split(given != nullptr ? given : "", ',');
  std::vector<std::string> theirs;
  theirs.reserve(slot.gpus.size());
  for (const std::uint64_t place : slot.gpus) {
    theirs.push_back(given != nullptr && place < ours.size() ? ours[place] : std::to_string(place));
  }
  return join(theirs, ",");
}

}  // namespace

SweepPool::SweepPool(supervisor::Context& context, Folder folder, const std::vector<Slot>& slots,
                     config::RuntimeSettings runtime, std::string metric, os::Path code)
    : context_(&context),
      folder_(std::move(folder)),
      runtime_(std::move(runtime)),
      metric_(std::move(metric)),
      code_(std::move(code)) {
  for (const Slot& slot : slots) {
    places_.push_back({slot});
  }
}

int SweepPool::run(const std::vector<Trial>& trials) {
  constexpr int tick_milliseconds = 100;
  constexpr double telling_seconds = 60;
  constexpr double aborting_seconds = 0.7;  // the keeper kills us after one second
  waiting_.assign(trials.begin(), trials.end());
  total_ = trials.size();
  os::make_folders(folder_.logs());
  context_->outlive_keeper(true);
  context_->heartbeat.begin("running the trials",
                            {runtime_.setup_seconds, std::max(runtime_.stop_grace_seconds, 3.0)});
  double told_time = os::steady_seconds();
  while ((is_busy() || !waiting_.empty()) &&
         !(abort_time_ && os::steady_seconds() > *abort_time_ + aborting_seconds)) {
    for (Place& place : places_) {
      if (place.pid == 0 && !waiting_.empty()) {
        start(place);
      }
    }
    pollfd signals{context_->signals.fd().get(), POLLIN, 0};
    ::poll(&signals, 1, tick_milliseconds);
    context_->heartbeat.beat();
    while (const std::optional<int> signal = context_->next_signal()) {
      pass_on(*signal);
    }
    collect();
    if (os::steady_seconds() > told_time + telling_seconds) {
      told_time = os::steady_seconds();
      tell_of_progress();
    }
  }
  context_->reaper.end_descendants();
  if (abort_time_) {
    say("error", context_->abort_reason());
  }
  context_->outlive_keeper(false);
  return stop_signal_;
}

bool SweepPool::is_busy() const {
  return std::ranges::any_of(places_, [](const Place& place) { return place.pid != 0; });
}

void SweepPool::start(Place& place) {
  place.trial = waiting_.front();
  waiting_.pop_front();
  const auto word = [](const os::Path& path) {
    return (path.string().starts_with('-') ? "./" : "") + path.string();
  };
  try {
    const os::File log(folder_.log_of(place.trial), O_WRONLY | O_CREAT | O_APPEND);
    os::Launch launch{.program = os::own_program,
                      .arguments = {"stoker", std::string(ipc::role_flag), std::string(trial_role),
                                    std::to_string(place.trial.number), std::to_string(::getpid()),
                                    "run", word(folder_.config_of(place.trial)), "--out",
                                    word(folder_.run_of(place.trial)), "--resume"},
                      .environment = {{"STOKER_CPUS", std::to_string(place.slot.cpus)}},
                      .fds = {-1, log.fd().get(), log.fd().get()},
                      .blocked_signals = supervisor::supervisor_signals(),
                      .process_group = 0};
    if (!code_.empty()) {
      launch.arguments.push_back("--code=" + code_.string());
    }
    if (!place.slot.gpus.empty()) {
      launch.environment.emplace_back("CUDA_VISIBLE_DEVICES", visible_devices(place.slot));
    }
    place.pid = os::spawn(launch);
    say("info",
        fmt::format("{} starts, with {}", place.trial.name(), values_text(place.trial.values)));
  } catch (const Failure& failure) {
    ++ended_;
    say("warning", fmt::format("{} could not be started: {}", place.trial.name(), failure.what()));
  }
}

void SweepPool::pass_on(int signal) {
  for (const Place& place : places_) {
    if (place.pid != 0) {
      ::kill(place.pid, signal);
    }
  }
  if (signal == supervisor::abort_signal) {
    abort_time_ = abort_time_.value_or(os::steady_seconds());
    waiting_.clear();
  } else if (runtime_.action_of(signal) == config::SignalAction::stop) {
    say("info", os::signal_name(signal) + ": the running trials save and stop");
    stop_signal_ = signal;
    waiting_.clear();
  }
}

void SweepPool::collect() {
  while (const std::optional<os::Exit> exit = os::Reaper::collect()) {
    if (const auto place = std::ranges::find(places_, exit->pid, &Place::pid);
        place != places_.end()) {
      place->pid = 0;
      stop_signal_ = stop_signal_ == 0 && exit->code > 128 ? exit->code - 128 : stop_signal_;
      tell_of_end(place->trial, *exit);
    }
  }
}

void SweepPool::tell_of_end(const Trial& trial, const os::Exit& exit) {
  const Value overview = folder_.overview_of(trial);
  const std::string name = fmt::format("[{}/{}] {}", ++ended_, total_, trial.name());
  if (exit.code > 128) {
    say("info", fmt::format("{} has stopped at step {}", name, overview["step"].count_or(0)));
  } else if (!exit.clean()) {
    const std::string reason =
        overview["state"] == Value("failed") ? overview["reason"].text_or("") : "it " + exit.text();
    say("warning", fmt::format("{} has failed, and its log is {}: {}", name,
                               folder_.log_of(trial).string(), reason));
  } else if (const std::optional<double> score = score_of(overview, metric_)) {
    say("info", fmt::format("{} has completed, with {} {}", name, metric_, brief_text(*score)));
  } else {
    say("warning", fmt::format("{} has completed without a finite {}", name, metric_));
  }
}

void SweepPool::tell_of_progress() {
  std::vector<std::string> parts;
  for (const Place& place : places_) {
    if (const Value overview = place.pid != 0 ? folder_.overview_of(place.trial) : Value();
        !overview.is_null()) {
      const std::uint64_t total = overview["total_steps"].count_or(0);
      parts.push_back(fmt::format("{} is at step {}{}", place.trial.name(),
                                  overview["step"].count_or(0),
                                  total > 0 ? fmt::format(" of {}", total) : ""));
    }
  }
  parts.push_back(fmt::format("{} still to start", waiting_.size()));
  say("info", join(parts, ", "));
}

void SweepPool::say(std::string_view level, const std::string& text) {
  context_->console.show(ipc::log_record(level, text));
}

}  // namespace stoker::sweep
