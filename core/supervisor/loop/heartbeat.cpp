#include "supervisor/loop/heartbeat.hpp"

#include <algorithm>

namespace stoker::supervisor {

Heartbeat::Heartbeat(os::Fd memory) : memory_(std::move(memory)) {
  constexpr std::string_view what = "the supervisor's heartbeat";
  os::grow_shared_memory(memory_, sizeof(Shared), what);
  mapping_ = os::Mapping(memory_, 0, sizeof(Shared), os::Access::read_write, what);
}

void Heartbeat::begin(std::string_view activity, Timeouts timeouts) const {
  auto& text = shared().activity;
  text[activity.copy(text.data(), text.size() - 1)] = '\0';
  beat();
  shared().seconds = timeouts.seconds;
  shared().seconds_after_signal = timeouts.seconds_after_signal;
}

void Heartbeat::leave_to_keeper(const std::string& folder) const {
  if (auto& text = shared().temporary_folder; folder.size() < text.size()) {
    text[folder.copy(text.data(), text.size())] = '\0';
  }
}

std::string Heartbeat::activity() const {
  const auto& text = shared().activity;
  return {text.begin(), std::find(text.begin(), text.end(), '\0')};
}

std::optional<int> Heartbeat::exit_status() const {
  const int stored = shared().exit_status_plus_one;
  return stored > 0 ? std::optional(stored - 1) : std::nullopt;
}

}  // namespace stoker::supervisor
