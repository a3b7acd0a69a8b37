#include "ipc/board.hpp"

#include <cstring>
#include <limits>

namespace stoker::ipc {
namespace {

constexpr std::string_view board_purpose = "the status board";

os::Fd make_board_memory(std::size_t processes) {
  os::Fd memory = os::make_shared_memory("stoker-board");
  os::grow_shared_memory(memory, sizeof(Board) + processes * sizeof(ProcessStatus), board_purpose);
  return memory;
}

}  // namespace

std::string_view phase_name(Phase phase) {
  switch (phase) {
    case Phase::starting: return "starting";
    case Phase::running: return "running";
    case Phase::training: return "training";
    case Phase::evaluating: return "evaluating";
    case Phase::reading: return "reading";
    case Phase::saving: return "saving";
    case Phase::delivering: return "delivering";
    case Phase::waiting_for_device: return "waiting for its device";
    case Phase::in_signal_hook: return "running a signal hook";
    case Phase::in_foreign_handler: return "running a library's signal handler";
    case Phase::in_shutdown_hook: return "running the shutdown hook";
    case Phase::in_destructor: return "running the destructor";
    case Phase::exiting: return "exiting";
    case Phase::idle: return "idle";
    case Phase::waiting_for_data: return "waiting for data";
    case Phase::waiting_for_save: return "waiting for a save";
    case Phase::waiting_for_ranks: return "waiting for other ranks";
    case Phase::waiting_for_journal: return "waiting for the journal";
  }
  return "unknown";  // a plugin may have scribbled on the board
}

void Board::announce() {
  ++change_count;
  os::futex_wake(change_count, std::numeric_limits<std::int32_t>::max());
}

void Board::request_stop(int signal) {
  int none = 0;
  stop_signal.compare_exchange_strong(none, signal);
  announce();
}

bool Board::stops_on(int signal) const {
  return (stopping_signals & (1U << static_cast<unsigned>(signal))) != 0;
}

void Board::note_signal(int signal) {
  std::atomic<std::uint32_t>& count = signals_received.at(static_cast<std::size_t>(signal));
  if (stops_on(signal)) {
    count = 1;
  } else {
    ++count;
  }
  announce();
}

SharedBoard::SharedBoard(std::size_t processes) : SharedBoard(make_board_memory(processes)) {}

SharedBoard::SharedBoard(os::Fd memory)
    : memory_(std::move(memory)),
      mapping_(memory_, 0, os::shared_memory_size(memory_), os::Access::read_write, board_purpose) {
}

ProcessStatus& SharedBoard::status(std::size_t number) const {
  invariant(sizeof(Board) + (number + 1) * sizeof(ProcessStatus) <= mapping_.size(),
            "the board has this process");
  return reinterpret_cast<ProcessStatus*>(mapping_.data() + sizeof(Board))[number];
}

void SharedBoard::clear_status(std::size_t number) const {
  std::memset(static_cast<void*>(&status(number)), 0, sizeof(ProcessStatus));
}

void ThreadStatus::name_sample(std::string_view name) {
  name.remove_prefix(name.size() - std::min(name.size(), name_.size() - 1));
  for (std::size_t at = 0; at <= name.size(); ++at) {
    name_[at].store(at < name.size() ? name[at] : '\0', std::memory_order_relaxed);
  }
}

std::string ThreadStatus::sample_name() const {
  std::string name(name_.begin(), name_.end());
  return name.substr(0, name.find('\0'));
}

}  // namespace stoker::ipc
