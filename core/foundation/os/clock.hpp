#pragma once

#include <string>

namespace stoker::os {

// Reads the monotonic clock, for intervals and deadlines.
double steady_seconds();

// Returns the time since 1970, to the microsecond.
double unix_seconds();

// `format` is a strftime format.
std::string local_time(const char* format, double time = unix_seconds());

void sleep_seconds(double seconds);

// Pauses between two polls, for at most a tenth of the time that the caller has already waited.
void pause_in_poll(double waited_seconds);

// Counts only the time for which this process has been running. The caller must call tick() at
// least every `tick_seconds`, since a far longer gap is taken to mean that the job was suspended.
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
