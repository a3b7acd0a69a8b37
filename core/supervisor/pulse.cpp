#include "supervisor/pulse.hpp"

#include <algorithm>

namespace stoker::supervisor {

Pulse::Pulse(os::Fd memory) : memory_(std::move(memory)) {
  constexpr std::string_view what = "the supervisor's pulse";
  os::grow_shared_memory(memory_, sizeof(Shared), what);
  mapping_ = os::Mapping(memory_, 0, sizeof(Shared), os::Access::read_write, what);
}

void Pulse::begin(std::string_view activity, Patience patience) const {
  auto& text = shared().activity;
  text[activity.copy(text.data(), text.size() - 1)] = '\0';
  beat();
  shared().seconds = patience.seconds;
  shared().seconds_after_signal = patience.seconds_after_signal;
}

std::string Pulse::activity() const {
  const auto& text = shared().activity;
  return {text.begin(), std::find(text.begin(), text.end(), '\0')};
}

std::optional<int> Pulse::exit_status() const {
  const int stored = shared().exit_status_plus_one;
  return stored > 0 ? std::optional(stored - 1) : std::nullopt;
}

}  // namespace stoker::supervisor
