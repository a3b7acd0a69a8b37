#include "link/board.hpp"

namespace stoker::link {

std::string_view phase_name(Phase phase) {
  switch (phase) {
    case Phase::starting: return "starting";
    case Phase::training: return "training";
    case Phase::evaluating: return "evaluating";
    case Phase::reading: return "reading";
    case Phase::saving: return "saving";
    case Phase::exiting: return "exiting";
    case Phase::idle: return "idle";
    case Phase::waiting_for_data: return "waiting for data";
    case Phase::waiting_for_save: return "waiting for a save";
  }
  return "unknown";  // a plugin may have scribbled on the board
}

SharedBoard::SharedBoard() : SharedBoard(os::make_shared_memory("stoker-board")) {}

SharedBoard::SharedBoard(os::Fd memory) : memory_(std::move(memory)) {
  constexpr std::string_view what = "the status board";
  os::grow_shared_memory(memory_, sizeof(Board), what);
  mapping_ = os::Mapping(memory_, 0, sizeof(Board), os::Access::read_write, what);
}

}  // namespace stoker::link
