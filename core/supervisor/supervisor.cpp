#include "supervisor/supervisor.hpp"

#include <fmt/core.h>
#include <poll.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>

#include "base/units.hpp"
#include "os/clock.hpp"
#include "os/spawn.hpp"
#include "supervisor/keeper.hpp"

namespace stoker::supervisor {
namespace {

constexpr double tick_seconds = 0.1;
constexpr double exit_seconds = 5;

Value process_entry(std::string_view role, Value rank, pid_t pid, std::string_view phase) {
  return Value::table({{"role", role}, {"rank", std::move(rank)}, {"pid", pid}, {"phase", phase}});
}

}  // namespace

Surroundings::Surroundings(pid_t keeper) : keeper(keeper), signals(supervisor_signals()) {
  if (!os::follow_parent(keeper, abort_signal)) {
    ::_exit(1);
  }
  ::prctl(PR_SET_NAME, "stoker-super");
  // Outside the terminal's foreground group, using it would otherwise suspend us for good.
  std::signal(SIGTTOU, SIG_IGN);
  std::signal(SIGTTIN, SIG_IGN);
}

int Ending::exit_status() const {
  switch (outcome.state) {
    case Outcome::State::completed: return 0;
    case Outcome::State::stopped: return 128 + outcome.signal;
    case Outcome::State::failed: return outcome.blames_input && !has_stepped ? 2 : 1;
  }
  broken_invariant("an outcome has a known state");
}

Supervisor::Supervisor(Surroundings& surroundings, const Assignment& assignment, Recorder* recorder,
                       Standing standing)
    : surroundings_(&surroundings),
      assignment_(&assignment),
      recorder_(recorder),
      lifecycle_({assignment.settings.runtime.max_restarts,
                  assignment.settings.runtime.stop_grace_seconds, exit_seconds}),
      last_wake_time_(os::steady_seconds()) {
  ending_.standing = standing;
}

Ending Supervisor::run() {
  try {
    start_group();
    while (pending_ != Decision::Action::finish) {
      wait_for_events();
      handle_signals();
      for (Member& member : group_->members()) {
        read_from(member, false);
      }
      handle_exits();
      watch();
      publish_status();
      act();
    }
  } catch (const std::exception& thrown) {
    decide(lifecycle_.on_abort(as_failure(thrown).what()));
  }
  end_group();
  publish_status();
  ending_.outcome = lifecycle_.outcome();
  return ending_;
}

void Supervisor::start_group() {
  const config::RuntimeSettings& runtime = assignment_->settings.runtime;
  ++ending_.standing.attempt;
  group_.emplace(*assignment_, ending_.standing.attempt,
                 recorder_ != nullptr ? recorder_->lock_fd() : -1);
  watchdog_.emplace(runtime.hang_seconds, runtime.setup_seconds);
  record(Value::table({{"type", "start"}, {"host", os::host_name()}}));
  for (const Member& member : group_->members()) {
    if (recorder_ != nullptr) {
      recorder_->append_output(member.log_name(), "");
    }
  }
  next_publish_ = 0;
  publish_status();
}

void Supervisor::end_group() {
  if (group_) {
    group_->kill();
  }
  for (const pid_t stuck : surroundings_->reaper.end_descendants()) {
    record(link::log_record(
        "warning",
        fmt::format("process {} is stuck in the kernel, and will end when that lets it go",
                    stuck)));
  }
  if (!group_) {
    return;
  }
  // What they sent before their end belongs to their attempt.
  for (Member& member : group_->members()) {
    member.alive = false;
    try {
      read_from(member, true);
    } catch (const Failure& garbled) {
      record(link::log_record("warning", garbled.what()));
    }
  }
  next_publish_ = 0;
  publish_status();
  group_.reset();
}

void Supervisor::wait_for_events() {
  std::vector<pollfd> wanted{{surroundings_->signals.fd().get(), POLLIN, 0}};
  const bool held_up = recorder_ != nullptr && recorder_->is_full();
  bool has_unread = false;
  for (const Member& member : group_->members()) {
    const link::Channel& channel = *member.process.channel;
    has_unread = has_unread || (member.alive && channel.has_buffered());
    wanted.push_back({held_up || channel.closed() ? -1 : channel.fd().get(), POLLIN, 0});
    wanted.push_back({held_up ? -1 : member.output.get(), POLLIN, 0});
  }
  ::poll(wanted.data(), wanted.size(),
         held_up || has_unread ? 1 : static_cast<int>(tick_seconds * 1000));
  const double time = os::steady_seconds();
  now_ += std::min(time - std::exchange(last_wake_time_, time), 2 * tick_seconds);
}

void Supervisor::handle_signals() {
  while (const std::optional<int> signal = surroundings_->signals.next()) {
    if (*signal == abort_signal) {
      decide(lifecycle_.on_abort(::getppid() == surroundings_->keeper
                                     ? "the run was told to end at once, without saving"
                                     : "the `stoker` process was killed"));
    } else if (*signal != SIGCHLD) {
      decide(lifecycle_.on_stop_request(*signal, now_));
    }
  }
}

void Supervisor::handle_exits() {
  std::vector<Member>& members = group_->members();
  while (const std::optional<os::Exit> exit = os::Reaper::collect()) {
    const auto member = std::find_if(members.begin(), members.end(), [&](const Member& each) {
      return each.alive && each.process.pid == exit->pid;
    });
    if (member == members.end()) {
      continue;  // an orphan
    }
    member->alive = false;
    read_from(*member, true);
    const bool expected =
        exit->clean() && (member->has_reported || member->post->phase() == link::Phase::exiting);
    if (!expected && pending_ == Decision::Action::carry_on) {
      const Failure crash(Failure::Kind::transient,
                          group_->describe(*member, *member->post) + " " + exit->text());
      decide(lifecycle_.on_trouble(crash, member->is_loader()));
    }
  }
  if (pending_ == Decision::Action::carry_on &&
      std::none_of(members.begin(), members.end(), [](const Member& each) { return each.alive; })) {
    decide(lifecycle_.on_all_exited());
  }
}

void Supervisor::read_from(Member& member, bool to_the_end) {
  // Bounded, so that a child that never pauses can't keep the loop from the rest.
  const auto may_read = [&](int reads, int most) {
    return to_the_end ? reads < 100 * most
                      : reads < most && (recorder_ == nullptr || !recorder_->is_full());
  };
  for (int reads = 0; member.output && may_read(reads, 4); ++reads) {
    std::array<char, 16384> piece{};
    const ssize_t count = ::read(member.output.get(), piece.data(), piece.size());
    if (count <= 0) {
      if (count == 0) {
        member.output = os::Fd();
      }
      break;
    }
    const std::string output(piece.data(), static_cast<std::size_t>(count));
    surroundings_->console.pass_through(output);
    if (recorder_ != nullptr) {
      recorder_->append_output(member.log_name(), output);
    }
  }
  for (int reads = 0; may_read(reads, 256); ++reads) {
    std::optional<Value> message = member.process.channel->poll();
    if (!message) {
      break;
    }
    handle_message(member, *message);
  }
}

void Supervisor::handle_message(Member& member, const Value& message) {
  const std::string type = message["type"].text();
  const bool undecided = pending_ == Decision::Action::carry_on;
  if (type == "sync") {
    recorder_->sync_for(member.process.channel);
  } else if (type == "failure") {
    member.has_reported = true;
    if (undecided) {
      decide(lifecycle_.on_trouble(link::failure_in(message), member.is_loader()));
    }
  } else if (type == "finished") {
    member.has_reported = true;
    if (undecided) {
      ending_.result = message["result"];
      decide(lifecycle_.on_rank_finished(static_cast<int>(message["signal"].integer()),
                                         message["reason"].text(), now_));
    }
  } else {
    if (type == "checkpoint") {
      decide(lifecycle_.on_checkpoint());
    }
    record(message);
  }
}

void Supervisor::watch() {
  if (pending_ != Decision::Action::carry_on) {
    return;
  }
  if (const std::optional<Failure> failure =
          recorder_ != nullptr ? recorder_->failure() : std::nullopt) {
    decide(lifecycle_.on_abort(failure->what()));
    return;
  }
  decide(lifecycle_.on_tick(now_));

  const std::vector<Member>& members = group_->members();
  const link::Post& saver = group_->board().saver;
  std::vector<Watchdog::Sighting> sightings;
  for (const Member& member : members) {
    sightings.push_back(
        {member.alive ? member.post->phase() : link::Phase::idle, member.post->progress()});
  }
  // The saving thread is "starting" only as long as its rank is, whose progress counts for both.
  sightings.push_back({saver.phase() == link::Phase::starting ? link::Phase::idle : saver.phase(),
                       saver.progress()});
  const std::optional<Watchdog::Stall> stall = watchdog_->observe(sightings, now_);
  if (!stall || pending_ != Decision::Action::carry_on || members.front().has_reported) {
    return;
  }
  const bool in_saver = stall->culprit == members.size();
  const Member& member = members[in_saver ? 0 : stall->culprit.value_or(0)];
  const config::RuntimeSettings& runtime = assignment_->settings.runtime;
  const std::string verdict =
      fmt::format("{} made no progress for {} ({})",
                  stall->culprit ? group_->describe(member, in_saver ? saver : *member.post)
                                 : "the run, all of whose processes were waiting,",
                  exact_duration(stall->in_setup ? runtime.setup_seconds : runtime.hang_seconds),
                  stall->in_setup ? "runtime.setup_timeout" : "runtime.hang_timeout");
  decide(lifecycle_.on_trouble(Failure(Failure::Kind::transient, verdict), member.is_loader()));
  watchdog_.emplace(runtime.hang_seconds, runtime.setup_seconds);
}

void Supervisor::publish_status() {
  Standing& standing = ending_.standing;
  Value processes = Value::list();
  if (group_) {
    const link::Board& board = group_->board();
    if (board.rank.phase() != link::Phase::starting) {
      standing.step = board.step;
      standing.epoch = board.epoch;
    }
    ending_.has_stepped = ending_.has_stepped || board.has_stepped;
    if (recorder_ == nullptr || now_ < next_publish_ || recorder_->is_full()) {
      return;
    }
    const char* own_phase = lifecycle_.stop_signal() != 0 ? "stopping" : "watching";
    processes.push(process_entry("keeper", Value(), surroundings_->keeper, "watching"));
    processes.push(process_entry("supervisor", Value(), ::getpid(), own_phase));
    for (const Member& member : group_->members()) {
      if (member.alive) {
        processes.push(process_entry(member.role, 0, member.process.pid,
                                     link::phase_name(member.post->phase())));
      }
    }
  }
  next_publish_ = now_ + 2 * tick_seconds;
  Value status = Value::table({{"pid", surroundings_->keeper},
                               {"host", os::host_name()},
                               {"step", standing.step},
                               {"epoch", standing.epoch},
                               {"total_steps", standing.total_steps},
                               {"restarts", standing.restarts},
                               {"processes", processes}});
  if (recorder_ != nullptr && status != published_) {
    published_ = status;
    recorder_->publish(std::move(status));
  }
}

void Supervisor::decide(const Decision& decision) {
  if (!decision.warning.empty()) {
    record(link::log_record("warning", decision.warning));
  }
  if (decision.action == Decision::Action::ask_to_stop) {
    group_->board().request_stop(lifecycle_.stop_signal());
    record(link::log_record(
        "info",
        fmt::format(
            "{}: saving and stopping{}", os::signal_name(lifecycle_.stop_signal()),
            lifecycle_.stop_signal() == SIGINT ? "; Ctrl-C again ends the run at once" : "")));
  } else {
    pending_ = std::max(pending_, decision.action);
  }
}

void Supervisor::act() {
  if (pending_ == Decision::Action::restart) {
    end_group();
    pending_ = Decision::Action::carry_on;
    ++ending_.standing.restarts;
    start_group();
  }
  if (recorder_ != nullptr) {
    recorder_->commit();
  }
}

void Supervisor::record(const Value& body) {
  surroundings_->console.show(body);
  if (recorder_ != nullptr) {
    recorder_->record(ending_.standing.attempt, body);
  }
}

}  // namespace stoker::supervisor
