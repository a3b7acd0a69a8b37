#include "foundation/os/clock.hpp"

#include <algorithm>
#include <array>
#include <chrono>
#include <ctime>
#include <thread>
#include <utility>

namespace stoker::os {

double steady_seconds() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

double unix_seconds() {
  const auto elapsed = std::chrono::system_clock::now().time_since_epoch();
  return static_cast<double>(
             std::chrono::duration_cast<std::chrono::microseconds>(elapsed).count()) /
         1e6;
}

std::string local_time(const char* format, double time) {
  const auto whole = static_cast<std::time_t>(time);
  std::tm parts{};
  ::localtime_r(&whole, &parts);
  std::array<char, 64> text{};
  return {text.data(), std::strftime(text.data(), text.size(), format, &parts)};
}

void sleep_seconds(double seconds) {
  std::this_thread::sleep_for(std::chrono::duration<double>(seconds));
}

void pause_in_poll(double waited_seconds) {
  constexpr double shortest_sleep_seconds = 60e-6;  // the kernel's timer slack
  constexpr double longest_sleep_seconds = 2e-3;
  if (const double pause = waited_seconds / 10; pause < shortest_sleep_seconds) {
    std::this_thread::yield();
  } else {
    sleep_seconds(std::min(pause, longest_sleep_seconds));
  }
}

double RunningClock::tick() {
  const double time = steady_seconds();
  now_ += std::min(time - std::exchange(last_wake_, time), longest_gap_);
  return now_;
}

}  // namespace stoker::os
