#pragma once

#include <string>

namespace stoker::os {

// For intervals and deadlines.
double steady_seconds();

// Since 1970, to the microsecond.
double unix_seconds();

// In strftime's notation.
std::string local_time(const char* format, double time = unix_seconds());

void sleep_seconds(double seconds);

// Between two looks at something that has been awaited so long: the pause adds a tenth at most.
void pause_in_poll(double waited_seconds);

// Counts only the time for which this process has been running, in a loop that wakes at least every
// `tick_seconds`. A far longer gap means that the job was suspended.
class RunningClock {
 public:
  explicit RunningClock(double tick_seconds) : longest_gap_(2 * tick_seconds) {}

  double tick();
  double now() const { return now_; }

 private:
  double longest_gap_;
  double last_wake_ = steady_seconds();
  double now_ = 0;
};

}  // namespace stoker::os
