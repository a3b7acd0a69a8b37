#include "supervisor/processes/process_set.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>

#include "foundation/base/overloaded.hpp"

namespace stoker::supervisor {
namespace {

void pass_on_output(ChildProcess& child, const Log& log, std::string_view fresh, bool is_last) {
  constexpr std::size_t remembered_bytes = 4096;
  const std::string output = log.secrets->hide_in_piece(fresh, child.withheld_output, is_last);
  // Only whole lines are stored, since trackers show each piece as a line of its own.
  std::string& unstored = child.unstored_output.append(output);
  const bool stores_all = is_last || unstored.size() > remembered_bytes;
  if (const std::size_t bytes = stores_all ? unstored.size() : unstored.rfind('\n') + 1;
      bytes > 0) {
    log.store_output(child.log_name(), unstored.substr(0, bytes));
    unstored.erase(0, bytes);
  }
  if (output.empty()) {
    return;
  }
  std::string& last = child.last_output.append(output);
  last.erase(0, last.size() - std::min(last.size(), remembered_bytes));
  log.show_output(STDERR_FILENO, output);
}

void hide_secrets_in(ipc::ChildMessage& message, const Secrets& secrets) {
  std::visit(Overloaded{[&](ipc::JournalRecord& record) { secrets.hide_in_record(record.body); },
                        [&](ipc::Finished& finished) { secrets.hide_in(finished.reason); },
                        [&](ipc::Undelivered& rest) { secrets.hide_in(rest.reason); },
                        [&](ipc::TrackerUrl& shown) { secrets.hide_in(shown.url); },
                        [&](ipc::TrackerRequestsStop& stop) { secrets.hide_in(stop.reason); },
                        [&](Failure& failure) {
                          std::string text = failure.what();
                          secrets.hide_in(text);
                          failure = {failure.kind(), text};
                        },
                        // These hold no text from a plugin.
                        [](ipc::FromRank auto&) {}, [](ipc::FromProbe auto&) {}},
             message);
}

}  // namespace

ChildProcess* ProcessSet::find(pid_t pid) {
  const auto found = std::ranges::find_if(
      all_, [&](const ChildProcess& each) { return each.alive && each.process.pid == pid; });
  return found != all_.end() ? &*found : nullptr;
}

void ProcessSet::start(ChildProcess& child, ipc::ChildLaunch launch, ipc::Job job, double now,
                       const ipc::Spawn& spawn) {
  job.place.status_index = child.status_index;
  const os::Fd shared_job = ipc::share_bytes(pack(job));
  os::FdPair output = os::make_pipe();
  os::set_non_blocking(output.near);
  launch.role = child.role;
  launch.number = child.number;
  launch.output = output.far.get();
  launch.job = shared_job.get();
  launch.board = board_.fd().get();
  board_.clear_status(child.status_index);
  child = {.role = child.role,
           .number = child.number,
           .status_index = child.status_index,
           .rank = child.rank,
           .of_rank = child.of_rank,
           .on_host = child.on_host,
           .status = &board_.status(child.status_index),
           .process = ipc::launch_child(launch, spawn),
           .output = std::move(output.near),
           .start_time = now};
}

bool ProcessSet::add_descriptors(std::vector<pollfd>& wanted) const {
  bool has_unread = false;
  for (const ChildProcess& child : all_) {
    const ipc::Channel& channel = *child.process.channel;
    has_unread = has_unread || (child.alive && channel.has_buffered());
    wanted.push_back({channel.closed() ? -1 : channel.fd().get(), POLLIN, 0});
    wanted.push_back({child.output.get(), POLLIN, 0});
  }
  return has_unread;
}

void ProcessSet::read_from(ChildProcess& child, const Log& log, bool to_the_end,
                           const std::function<void(const ipc::ChildMessage&)>& handle) {
  // Reads are bounded, so that a child that never pauses can't starve the rest of the event loop.
  const auto may_read = [&](int reads, int most) {
    return to_the_end ? reads < 100 * most : reads < most && !log.is_full();
  };
  for (int reads = 0; child.output && may_read(reads, 4); ++reads) {
    std::array<char, 16384> piece{};
    const ssize_t count = ::read(child.output.get(), piece.data(), piece.size());
    if (count <= 0) {
      if (count == 0) {
        child.output = os::Fd();
      }
      break;
    }
    pass_on_output(child, log, {piece.data(), static_cast<std::size_t>(count)}, false);
  }
  if (to_the_end) {
    pass_on_output(child, log, "", true);
  }
  for (int reads = 0; may_read(reads, 256); ++reads) {
    auto message = child.process.channel->poll<ipc::ChildMessage>();
    if (!message) {
      break;
    }
    hide_secrets_in(*message, *log.secrets);
    handle(*message);
  }
}

void ProcessSet::kill(const ChildProcess& child) {
  ::kill(child.process.pid, SIGKILL);
  kill_helpers_of(child);
}

void ProcessSet::kill_helpers_of(const ChildProcess& child) { ::kill(-child.process.pid, SIGKILL); }

std::string ProcessSet::activity(const ipc::ThreadStatus& thread_status) const {
  return std::string(ipc::phase_name(thread_status.phase())) + location(thread_status);
}

}  // namespace stoker::supervisor
