#include "probe/client.hpp"

#include <fmt/core.h>
#include <poll.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "base/units.hpp"
#include "os/clock.hpp"

namespace stoker::probe {
namespace {

constexpr double moment_seconds = 0.1;
constexpr double loading_timeout_seconds = 300;
constexpr double speak_up_seconds = 10;

}  // namespace

Client::Client(const os::SignalQueue& signals, const os::Reaper& reaper, Log log)
    : signals_(&signals),
      reaper_(&reaper),
      log_(std::move(log)),
      cache_(os::make_shared_memory("stoker-cache")) {}

Client::~Client() { end_probe(); }

void Client::end_probe() {
  if (probe_) {
    // It has destroyed its instances, or is stuck; either way nothing is worth waiting for.
    ::kill(probe_->pid, SIGKILL);
    os::Reaper::await(probe_->pid);
    probe_.reset();
  }
  reaper_->end_descendants();
}

std::vector<config::PluginInfo> Client::describe(const os::Path& library) {
  const Value answer = ask(Value::table({{"type", "describe"}, {"library", library.string()}}),
                           "loading " + library.string(), loading_timeout_seconds);
  std::vector<config::PluginInfo> plugins;
  for (const Value& described : answer["plugins"].items()) {
    plugins.push_back(config::PluginInfo::from_value(described));
  }
  return plugins;
}

Value Client::inspect(Value job, double timeout_seconds) {
  job.set("type", "inspect");
  return ask(job, "opening the data", timeout_seconds);
}

std::optional<os::Exit> Client::wait_a_moment() const {
  const int channel = probe_->channel->closed() ? -1 : probe_->channel->fd().get();
  std::array<pollfd, 2> wanted{{{channel, POLLIN, 0}, {signals_->fd().get(), POLLIN, 0}}};
  ::poll(wanted.data(), wanted.size(), static_cast<int>(moment_seconds * 1000));
  while (const auto signal = signals_->next()) {
    if (*signal != SIGCHLD) {
      throw Interrupted{*signal};
    }
  }
  while (const auto exit = os::Reaper::collect()) {
    if (exit->pid == probe_->pid) {
      return exit;
    }
  }
  return std::nullopt;
}

std::optional<Value> Client::read_answer(link::Channel& channel, std::string& activity) {
  while (std::optional<Value> message = channel.poll()) {
    const std::string& type = (*message)["type"].text();
    if (type == "answer") {
      return message;
    }
    if (type == "failure") {
      throw link::failure_in(*message);
    }
    if (type == "working") {
      activity = fmt::format("opening [{}]", (*message)["table"].text());
    } else {
      log_(*message);
    }
  }
  return std::nullopt;
}

Value Client::ask(const Value& request, std::string activity, double timeout_seconds) {
  if (!probe_) {
    const os::Fd job = link::share_job(Value::table());
    probe_ = link::launch_child({.role = "probe",
                                 .output = STDERR_FILENO,
                                 .job = job.get(),
                                 .board = board_.fd().get(),
                                 .cache = cache_.get()});
  }
  probe_->channel->send(request);

  std::uint64_t progress = board_->rank.progress();
  double waited = 0;
  double stalled = 0;
  for (double before = os::steady_seconds(), next_notice = speak_up_seconds;;) {
    const std::optional<os::Exit> exit = wait_a_moment();
    // Once collected, its pid may be another's, and must not be signalled.
    const std::shared_ptr<link::Channel> channel = probe_->channel;
    if (exit) {
      probe_.reset();
    }
    if (std::optional<Value> answer = read_answer(*channel, activity)) {
      return std::move(*answer);
    }
    if (exit) {
      throw bad_input(fmt::format(
          "the process that was {} {}; that is a fault in the plugin, or in a library that it uses",
          activity, exit->text()));
    }
    // A longer gap means that the job was suspended.
    const double now = os::steady_seconds();
    const double passed = std::min(now - std::exchange(before, now), 5 * moment_seconds);
    waited += passed;
    const std::uint64_t progress_before = std::exchange(progress, board_->rank.progress());
    stalled = progress == progress_before ? stalled + passed : 0;
    if (stalled > timeout_seconds) {
      end_probe();
      throw bad_input(
          fmt::format("{} made no progress for {}; if it needs longer, the plugin should report "
                      "progress, or raise runtime.setup_timeout",
                      activity, exact_duration(timeout_seconds)));
    }
    if (waited > next_notice) {
      log_(link::log_record("info",
                            fmt::format("still {}, after {}", activity, rough_duration(waited))));
      next_notice *= 3;
    }
  }
}

}  // namespace stoker::probe
