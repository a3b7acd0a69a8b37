#include "supervisor/supervisor.hpp"

#include <fmt/core.h>
#include <poll.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>

#include "os/clock.hpp"
#include "os/spawn.hpp"
#include "supervisor/keeper.hpp"

namespace stoker::supervisor {
namespace {

constexpr double tick_seconds = 0.1;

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
                  assignment.settings.runtime.stop_grace_seconds}),
      status_(recorder, surroundings.keeper),
      last_wake_time_(os::steady_seconds()) {
  ending_.standing = standing;
}

Ending Supervisor::run() {
  try {
    start_group(false);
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
  status_.expire();
  publish_status();
  ending_.outcome = lifecycle_.outcome();
  return ending_;
}

void Supervisor::start_group(bool restarted) {
  ++ending_.standing.attempt;
  group_.emplace(*assignment_, ending_.standing.attempt, restarted,
                 recorder_ != nullptr ? recorder_->lock_fd() : -1);

  record(Value::table({{"type", "start"}, {"host", os::host_name()}}));
  for (const Member& member : group_->members()) {
    if (recorder_ != nullptr) {
      recorder_->append_output(member.log_name(), "");
    }
  }
  status_.expire();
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
  status_.expire();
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
    if (!member->is_loader()) {
      lifecycle_.on_rank_exited(now_);
    }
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
  decide(lifecycle_.on_tick(now_, group_->names_of_living()));
  // Once the rank has said its last word, the lifecycle's deadlines take over.
  if (pending_ == Decision::Action::carry_on && !group_->members().front().has_reported) {
    if (const std::optional<Group::Hang> hang = group_->find_hang(now_)) {
      decide(
          lifecycle_.on_trouble(Failure(Failure::Kind::transient, hang->verdict), hang->in_loader));
    }
  }
}

void Supervisor::publish_status() {
  if (group_ && group_->board().rank.phase() != link::Phase::starting) {
    ending_.standing.step = group_->board().step;
    ending_.standing.epoch = group_->board().epoch;
    ending_.has_stepped = ending_.has_stepped || group_->board().has_stepped;
  }
  status_.update(ending_.standing, group_ ? &*group_ : nullptr, lifecycle_.stop_signal() != 0,
                 now_);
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
    start_group(true);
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
