#include "supervisor/processes/spares.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstring>

#include "foundation/base/json.hpp"
#include "foundation/base/text.hpp"
#include "foundation/os/memory.hpp"
#include "foundation/os/signals.hpp"
#include "foundation/os/usage.hpp"
#include "ipc/board.hpp"
#include "ipc/kept_code.hpp"
#include "ipc/launch.hpp"

namespace stoker::supervisor {
namespace {

// A spare keeps this many descriptors free for its launch, and has its socket after them.
constexpr std::size_t reserved_fds = 48;
// The kernel passes at most this many in one message.
constexpr std::size_t most_passed_fds = 253;

bool has_hung_up(const os::Fd& socket) {
  pollfd wanted{socket.get(), 0, 0};
  return ::poll(&wanted, 1, 0) > 0;
}

// A script's spare has children, which are spares for its loaders.
std::uint64_t memory_of(pid_t pid) {
  std::uint64_t bytes = os::usage_of(pid).value_or(os::Usage()).memory_bytes;
  const auto children = os::try_read_file(fmt::format("/proc/{0}/task/{0}/children", pid));
  for (const std::string& child : split(children.value_or(""), ' ')) {
    if (const std::optional<std::uint64_t> number = parse_count(child)) {
      bytes += memory_of(static_cast<pid_t>(*number));
    }
  }
  return bytes;
}

bool send_fds(const os::Fd& socket, const std::vector<int>& fds) {
  const std::size_t bytes = fds.size() * sizeof(int);
  std::vector<char> control(CMSG_SPACE(bytes));
  char mark = 0;
  iovec content{&mark, 1};
  msghdr message{nullptr, 0, &content, 1, control.data(), control.size(), 0};
  cmsghdr* header = CMSG_FIRSTHDR(&message);
  *header = {CMSG_LEN(bytes), SOL_SOCKET, SCM_RIGHTS};
  std::memcpy(CMSG_DATA(header), fds.data(), bytes);
  return ::sendmsg(socket.get(), &message, MSG_NOSIGNAL | MSG_DONTWAIT) == 1;
}

// The first descriptor holds the rest of the launch.
bool hand_over(const os::Fd& socket, const os::Launch& launch) {
  Value message = Value::table({{"arguments", Value::list_of(launch.arguments)},
                                {"blocked_signals", Value::list_of(launch.blocked_signals)},
                                {"environment", Value::table()},
                                {"numbers", Value::list()}});
  for (const auto& [name, value] : launch.environment) {
    message.slot("environment").set(name, value);
  }
  std::vector<int> fds{-1};
  for (std::size_t number = 0; number < launch.fds.size(); ++number) {
    if (launch.fds[number] >= 0) {
      fds.push_back(launch.fds[number]);
      message.slot("numbers").push(number);
    }
  }
  const os::Fd shared = ipc::share_bytes(to_json(message));
  fds.front() = shared.get();
  return send_fds(socket, fds);
}

}  // namespace

Spares::Spares() : imports_(os::make_shared_memory("stoker-imports")) {}

std::pair<std::string, std::string> Spares::import_log(const std::string& name) const {
  return {"STOKER_IMPORTS", fmt::format("{} {}", os::path_of_own_fd(imports_), name)};
}

pid_t Spares::launch(const Kind& kind, os::Launch launch) {
  launch.environment.push_back(import_log(kind.name));
  listen();
  for (const bool must_be_ready : {true, false}) {
    const auto spare = std::ranges::find_if(spares_, [&](const Spare& each) {
      return each.kind == kind && (each.is_ready || !must_be_ready) &&
             launch.fds.size() <= each.free_fds;
    });
    if (spare != spares_.end() && hand_over(spare->socket, launch)) {
      const pid_t pid = spare->pid;
      spares_.erase(spare);
      ::kill(pid, SIGCONT);  // Somebody may have stopped it.
      return pid;
    }
  }
  return os::spawn(launch);
}

void Spares::start(const Wanted& wanted, bool is_early) {
  os::Launch launch = wanted.launch;
  os::FdPair sockets = os::make_socket_pair();
  const std::size_t free_fds = std::max(launch.fds.size(), reserved_fds);
  launch.fds.assign(free_fds, -1);
  launch.fds.push_back(sockets.far.get());
  // Python remembers whether its standard streams can seek, which those of the launch can't.
  std::fill_n(launch.fds.begin(), STDERR_FILENO + 1, sockets.far.get());
  launch.blocked_signals = {os::all_request_signals.begin(), os::all_request_signals.end()};
  // A script's process would join the board of the attempt that is under way.
  std::erase_if(launch.environment,
                [](const auto& each) { return each.first == ipc::ScriptBoard::variable; });
  Value settings = wanted.kind.settings;
  settings.set("is_early", is_early);
  settings.set("free_fds", free_fds);
  settings.set("socket", free_fds);
  settings.set("kept_code", os::path_of_own_fd(ipc::KeptCode::of_this_process().fd()));
  launch.environment.insert(launch.environment.end(),
                            {{"STOKER_SPARE", to_json(settings)}, import_log(wanted.kind.name)});
  spares_.push_back({wanted.kind, os::spawn(launch), std::move(sockets.near), free_fds});
}

void Spares::keep(std::vector<Wanted> wanted, std::optional<std::uint64_t> number,
                  unsigned at_once) {
  wanted_ = std::move(wanted);
  std::erase_if(wanted_,
                [](const Wanted& each) { return each.launch.fds.size() >= most_passed_fds; });
  wanted_.resize(std::min<std::uint64_t>(wanted_.size(), number.value_or(wanted_.size())));
  follows_memory_ = !number;
  at_once_ = at_once;
}

// A spare writes one byte when it is ready. Its socket closes when it dies.
void Spares::listen() {
  spares_.remove_if([this](Spare& spare) {
    char mark = 0;
    if (::recv(spare.socket.get(), &mark, 1, MSG_DONTWAIT) == 1) {
      spare.is_ready = true;
      failures_in_a_row_ = 0;
    }
    const bool is_dead = has_hung_up(spare.socket);
    failures_in_a_row_ += is_dead && !spare.is_ready ? 1 : 0;
    return is_dead;
  });
}

const Spares::Wanted* Spares::next_wanted() const {
  std::vector<Kind> present;
  std::ranges::transform(spares_, std::back_inserter(present), &Spare::kind);
  for (const Wanted& wanted : wanted_) {
    const auto found = std::ranges::find(present, wanted.kind);
    if (found == present.end()) {
      return &wanted;
    }
    present.erase(found);
  }
  return nullptr;
}

// Spares take at most a quarter of the memory that training leaves, and give way when it grows.
bool Spares::has_room_for_another() {
  constexpr std::uint64_t usual_bytes = 500U << 20U;
  std::uint64_t taken = 0;
  for (const Spare& spare : spares_) {
    taken += memory_of(spare.pid);
  }
  const std::uint64_t left = os::available_memory().bytes;
  // A peak that has killed a process may be too short to be seen here.
  if (taken > left || oom_counter_.read() > first_oom_kills_) {
    dismiss();
    return false;
  }
  const auto starting = std::ranges::count(spares_, false, &Spare::is_ready);
  return taken + usual_bytes * static_cast<std::uint64_t>(starting + 1) <= (taken + left) / 4;
}

std::string Spares::advance(double now) {
  constexpr unsigned most_failures = 5;
  constexpr double interval_seconds = 0.25;
  listen();
  if (wanted_.empty() || now < next_time_) {
    return "";
  }
  next_time_ = now + interval_seconds;
  if (failures_in_a_row_ >= most_failures) {
    wanted_.clear();
    failures_in_a_row_ = 0;
    return "the run's spares keep dying, so a restart will take longer";
  }
  while ((!follows_memory_ || has_room_for_another()) && next_wanted() != nullptr &&
         std::ranges::count(spares_, false, &Spare::is_ready) < at_once_) {
    try {
      start(*next_wanted(), false);
    } catch (const Failure& failure) {
      wanted_.clear();
      return fmt::format("a restart will take longer, since it has no spare: {}", failure.what());
    }
  }
  return "";
}

void Spares::dismiss() {
  for (const pid_t pid : pids()) {
    ::kill(pid, SIGKILL);
  }
  spares_.clear();
  wanted_.clear();
}

std::vector<pid_t> Spares::pids() const {
  std::vector<pid_t> pids;
  std::ranges::transform(shown(), std::back_inserter(pids), &Shown::pid);
  return pids;
}

// A dead spare may have been reaped, and its pid reused.
std::vector<Spares::Shown> Spares::shown() const {
  std::vector<Shown> all;
  for (const Spare& spare : spares_) {
    if (!has_hung_up(spare.socket)) {
      all.push_back({spare.pid, spare.kind.rank, spare.is_ready});
    }
  }
  return all;
}

}  // namespace stoker::supervisor
