#pragma once

#include <string>
#include <vector>

#include "foundation/base/value.hpp"

namespace stoker::report {

// Where a run's time went, as its first rank saw it. The time between its commands doesn't count.
class TimeSplit {
 public:
  // Takes every record except those of metrics, in order.
  void note(const Value& record, bool is_undone);

  // Returns the seconds, by what they were spent on.
  Value to_value() const;
  // Returns advice on what to change. `settings` are by dotted key.
  std::vector<std::string> advice(const Value& settings) const;

 private:
  void note_window(const Value& spent, bool is_undone);
  void close_gap(double until);

  double compute_ = 0;
  double data_ = 0;
  double communication_ = 0;
  double saving_ = 0;
  double recovery_ = 0;
  double overhead_ = 0;  // starting and ending

  double accounted_until_ = 0;
  double latest_time_ = 0;
  bool is_starting_ = true;
  bool is_recovering_ = false;
};

}  // namespace stoker::report
