#include "supervisor/crew.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>

#include "base/overloaded.hpp"

namespace stoker::supervisor {
namespace {

void pass_on_output(Member& member, const Log& log, std::string_view fresh, bool is_last) {
  constexpr std::size_t remembered_bytes = 4096;
  const std::string output = log.secrets->hide_in_piece(fresh, member.withheld_output, is_last);
  if (output.empty()) {
    return;
  }
  std::string& last = member.last_output.append(output);
  last.erase(0, last.size() - std::min(last.size(), remembered_bytes));
  log.add_output(member.log_name(), output);
}

void hide_secrets_in(link::ChildMessage& message, const Secrets& secrets) {
  std::visit(Overloaded{[&](link::JournalRecord& record) { secrets.hide_in_record(record.body); },
                        [&](link::Finished& finished) { secrets.hide_in(finished.reason); },
                        [&](link::TrackerUrl& shown) { secrets.hide_in(shown.url); },
                        [&](link::TrackerRequestsStop& stop) { secrets.hide_in(stop.reason); },
                        [&](Failure& failure) {
                          std::string text = failure.what();
                          secrets.hide_in(text);
                          failure = {failure.kind(), text};
                        },
                        [](auto& /*without_free_text*/) {}},
             message);
}

}  // namespace

Member* Crew::find(pid_t pid) {
  const auto found = std::ranges::find_if(
      members_, [&](const Member& each) { return each.alive && each.process.pid == pid; });
  return found != members_.end() ? &*found : nullptr;
}

void Crew::start(Member& member, link::ChildLaunch launch, link::Job job, double now) {
  job.place.seat = member.seat_number;
  const os::Fd shared_job = link::share_bytes(pack(job));
  os::FdPair output = os::make_pipe();
  os::set_non_blocking(output.near);
  launch.role = member.role;
  launch.number = member.number;
  launch.output = output.far.get();
  launch.job = shared_job.get();
  launch.board = board_.fd().get();
  board_.clear_seat(member.seat_number);
  member = {.role = member.role,
            .number = member.number,
            .seat_number = member.seat_number,
            .rank = member.rank,
            .of_rank = member.of_rank,
            .on_host = member.on_host,
            .seat = &board_.seat(member.seat_number),
            .process = link::launch_child(launch),
            .output = std::move(output.near),
            .start_time = now};
}

bool Crew::add_descriptors(std::vector<pollfd>& wanted) const {
  bool has_unread = false;
  for (const Member& member : members_) {
    const link::Channel& channel = *member.process.channel;
    has_unread = has_unread || (member.alive && channel.has_buffered());
    wanted.push_back({channel.closed() ? -1 : channel.fd().get(), POLLIN, 0});
    wanted.push_back({member.output.get(), POLLIN, 0});
  }
  return has_unread;
}

void Crew::read_from(Member& member, const Log& log, bool to_the_end,
                     const std::function<void(const link::ChildMessage&)>& handle) {
  // Bounded, so that a child that never pauses can't keep the loop from the rest.
  const auto may_read = [&](int reads, int most) {
    return to_the_end ? reads < 100 * most : reads < most && !log.is_full();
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
    pass_on_output(member, log, {piece.data(), static_cast<std::size_t>(count)}, false);
  }
  if (to_the_end) {
    pass_on_output(member, log, "", true);
  }
  for (int reads = 0; may_read(reads, 256); ++reads) {
    auto message = member.process.channel->poll<link::ChildMessage>();
    if (!message) {
      break;
    }
    hide_secrets_in(*message, *log.secrets);
    handle(*message);
  }
}

void Crew::kill(const Member& member) {
  ::kill(member.process.pid, SIGKILL);
  kill_helpers_of(member);
}

void Crew::kill_helpers_of(const Member& member) { ::kill(-member.process.pid, SIGKILL); }

std::string Crew::activity(const link::Post& post) const {
  return std::string(link::phase_name(post.phase())) + whereabouts(post);
}

}  // namespace stoker::supervisor
