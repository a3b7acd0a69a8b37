#include "launch/probe/client.hpp"

#include <fmt/core.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "foundation/base/overloaded.hpp"
#include "foundation/base/packing.hpp"
#include "foundation/base/units.hpp"
#include "foundation/os/clock.hpp"
#include "host/plugin/cache.hpp"
#include "ipc/examination.hpp"

namespace stoker::probe {
namespace {

constexpr double moment_seconds = 0.1;
constexpr double loading_timeout_seconds = 300;
constexpr double first_notice_seconds = 10;

std::string on_further_lines(const std::string& lines) {
  return lines.empty() ? "" : "\n" + lines.substr(0, lines.size() - 1);
}

}  // namespace

Client::Client(const os::Fd& signals, std::function<void()> end_leftovers,
               std::function<void()> check_signals, Log log, Output output)
    : signals_(&signals),
      end_leftovers_(std::move(end_leftovers)),
      check_signals_(std::move(check_signals)),
      log_(std::move(log)),
      output_(std::move(output)),
      cache_(os::make_shared_memory("stoker-cache")) {
  os::set_non_blocking(printed_.near);
}

Client::~Client() { end_probe(); }

void Client::end_probe() {
  if (probe_) {
    // The probe has destroyed its instances, or is stuck, so there is nothing to wait for.
    ::kill(probe_->pid, SIGKILL);
    os::Reaper::await(probe_->pid, 1);
    probe_.reset();
  }
  end_leftovers_();
  pass_on_output();
}

void Client::pass_on_output() const {
  std::array<char, 65536> piece{};  // the capacity of a pipe
  if (const ssize_t count = ::read(printed_.near.get(), piece.data(), piece.size()); count > 0) {
    output_({piece.data(), static_cast<std::size_t>(count)});
  }
}

std::vector<config::PluginInfo> Client::describe(const os::Path& library) {
  const Value answer =
      ask_once(Describe{library}, "loading " + library.string(), loading_timeout_seconds);
  return unpack<std::vector<config::PluginInfo>>(answer.text()).value();
}

void Client::use_python(Value table) {
  if (python_ != table) {
    dismiss_probe();
    python_ = std::move(table);
  }
}

void Client::dismiss_probe() {
  if (probe_ && !python_.is_null()) {
    let_probe_clean_up();
  }
  end_probe();
}

Value Client::ask_once(const Request& request, std::string activity, double timeout_seconds) {
  Value& answer = answers_[pack(request)];
  if (answer.is_null() || !is_series_) {
    answer = ask(request, std::move(activity), timeout_seconds);
  }
  return answer;
}

Value Client::survey(const Survey& request, double timeout_seconds) {
  return ask_once(request, python_.is_null() ? "looking for GPUs" : "starting Python",
                  timeout_seconds);
}

Value Client::inspect(ipc::Job job, Timeouts timeouts) {
  const Value& config = job.config;
  Value& known_sets = answers_[pack(
      std::vector<Value>{config["data"], config["runtime"], config["python"], job.takes_packed})];
  if (std::exchange(cached_for_, config["data"]["train"]) != config["data"]["train"]) {
    cached_ = Value();
  }
  if (is_series_) {
    job.sets = known_sets;
    job.cache = cached_;
  }
  seconds_for_sample_ = timeouts.seconds_for_sample;
  Value answer;
  for (std::uint64_t hazards = 0; answer.is_null(); ++hazards) {
    try {
      answer = ask(Inspect{job}, "checking the plugins", timeouts.seconds);
    } catch (const Failure&) {
      const ipc::ThreadStatus& thread_status = board_.status(0).main;
      if (probe_ || thread_status.phase() != ipc::Phase::reading ||
          hazards == timeouts.most_hazards) {
        throw;
      }
      job.hazards.slot(table_).push(thread_status.sample().index);
      log_(ipc::log_record(
          "warning",
          fmt::format("{}: looking at sample {} crashed or hung; starting over without it", table_,
                      thread_status.sample().index)));
    }
  }
  answer.set("hazards", std::as_const(job).hazards);
  if (!is_series_ && probe_ && !python_.is_null()) {
    let_probe_clean_up();
  }
  if (is_series_ && std::as_const(answer)["problems"].items().empty()) {
    known_sets = std::as_const(answer)["sets"];
    for (const auto& [key, entry] : std::as_const(answer)["cache"].entries()) {
      if (!key.starts_with(plugin::Cache::core_prefix)) {
        cached_.set(key, entry);
      }
    }
  }
  return answer;
}

void Client::run_task(const RunTask& request, Timeouts timeouts) {
  seconds_for_sample_ = timeouts.seconds_for_sample;
  ask(request, "testing the plugins", timeouts.seconds);
  dismiss_probe();
}

// Python's temporary files and semaphores are removed only when it exits.
void Client::let_probe_clean_up() {
  constexpr int most_moments = 250;
  ::shutdown(probe_->channel->fd().get(), SHUT_RDWR);
  for (int moments = 0; moments < most_moments; ++moments) {
    if (os::Reaper::await(probe_->pid, 0.02)) {
      probe_.reset();
      return;
    }
    pass_on_output();
    check_signals_();
  }
}

void Client::wait_a_moment() const {
  const int channel = probe_->channel->closed() ? -1 : probe_->channel->fd().get();
  std::array<pollfd, 3> wanted{
      {{channel, POLLIN, 0}, {printed_.near.get(), POLLIN, 0}, {signals_->get(), POLLIN, 0}}};
  ::poll(wanted.data(), wanted.size(), static_cast<int>(moment_seconds * 1000));
  pass_on_output();
  check_signals_();
}

std::optional<os::Exit> Client::collect_probe() {
  ipc::ProcessStatus& status = board_.status(0);
  while (const auto pause = os::Reaper::collect_pause()) {
    if (pause->pid == probe_->pid && pause->signal != 0 && status.crash_signal != 0) {
      crash_stack_ = ipc::crash_stack_text(examine());
      status.crash_examined = !crash_stack_.empty();
      ::kill(probe_->pid, SIGCONT);
    }
  }
  while (const auto exit = os::Reaper::collect()) {
    if (exit->pid == probe_->pid) {
      return exit;
    }
  }
  return std::nullopt;
}

Value Client::examine() {
  constexpr int most_moments = 1000;
  const ipc::Examination examination({.subjects = {{"probe", probe_->pid, 0, true}}}, board_);
  for (int moments = 0; moments < most_moments; ++moments) {
    if (os::Reaper::await(examination.pid(), 0.02)) {
      return examination.findings();
    }
    check_signals_();
  }
  ::kill(examination.pid(), SIGKILL);
  return examination.findings();
}

std::optional<Value> Client::read_answer(ipc::Channel& channel, std::string& activity) {
  std::optional<Value> answer;
  const Overloaded visitor{[&](const ipc::ProbeAnswer& given) { answer = given.answer; },
                           [](const Failure& failure) { throw Failure(failure); },
                           [&](const ipc::ProbeActivity& now) {
                             table_ = now.table;
                             activity = fmt::format("{} [{}]", now.activity, now.table);
                           },
                           [&](const ipc::JournalRecord& record) { log_(record.body); },
                           [](const ipc::FromRank auto&) { ipc::throw_garbled(); },
                           // A tracker that is being tested may name the URL of its made-up run.
                           [](const ipc::FromTracker auto&) {},
                           [](const ipc::Finished&) { ipc::throw_garbled(); }};
  while (!answer) {
    const auto message = channel.poll<ipc::ChildMessage>();
    if (!message) {
      break;
    }
    std::visit(visitor, *message);
  }
  return answer;
}

Value Client::ask(const Request& request, std::string activity, double timeout_seconds) {
  if (!probe_) {
    board_.clear_status(0);
    crash_stack_.clear();
    const os::Fd job = ipc::share_bytes(pack(ipc::Job()));
    probe_ = ipc::launch_child({.role = "probe",
                                .output = printed_.far.get(),
                                .job = job.get(),
                                .board = board_.fd().get(),
                                .cache = cache_.get(),
                                .environment = environment_,
                                .python = python_});
  }
  probe_->channel->send<Request>(request);

  const ipc::ThreadStatus& thread_status = board_.status(0).main;
  std::uint64_t progress = thread_status.progress();
  os::RunningClock clock(moment_seconds);
  double progress_time = 0;
  for (double next_notice = first_notice_seconds;;) {
    wait_a_moment();
    const std::optional<os::Exit> exit = collect_probe();
    // Once the probe is reaped, its pid may be reused, and must not be signalled.
    const std::shared_ptr<ipc::Channel> channel = probe_->channel;
    if (exit) {
      probe_.reset();
    }
    if (std::optional<Value> answer = read_answer(*channel, activity)) {
      return std::move(*answer);
    }
    const auto place = [&] {
      return thread_status.phase() == ipc::Phase::reading
                 ? fmt::format("{}, at sample {},", activity, thread_status.sample().index)
                 : activity;
    };
    if (exit) {
      throw bad_input(
          fmt::format("the process that was {} {}; that is a fault in the plugin, or in a library "
                      "that it uses{}",
                      place(), exit->text(), on_further_lines(crash_stack_)));
    }
    const double waited = clock.tick();
    if (const std::uint64_t seen = thread_status.progress();
        std::exchange(progress, seen) != seen) {
      progress_time = waited;
    }
    const bool has_sample = thread_status.phase() == ipc::Phase::reading;
    if (const double most = has_sample ? seconds_for_sample_ : timeout_seconds;
        waited - progress_time > most) {
      const std::string stacks = ipc::stacks_text(examine());
      end_probe();
      throw bad_input(fmt::format(
          "{} made no progress for {}; if it needs longer, the plugin should report "
          "progress, or raise runtime.{}_timeout{}",
          place(), exact_duration(most), has_sample ? "hang" : "setup", on_further_lines(stacks)));
    }
    if (waited > next_notice) {
      log_(ipc::log_record("info",
                           fmt::format("still {}, after {}", activity, rough_duration(waited))));
      next_notice *= 3;
    }
  }
}

}  // namespace stoker::probe
