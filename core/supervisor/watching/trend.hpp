#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <vector>

namespace stoker::supervisor {

// A quantity that is sampled at even intervals, in bounded memory: the last few samples at each of
// several strides, so that growth shows whether it takes seconds or days.
class Trend {
 public:
  struct Point {
    double time;
    std::uint64_t value;
  };

  struct Growth {
    std::uint64_t amount;
    double seconds;
  };

  void add(Point point);

  // Returns the largest growth that lasts to the present. A jump or a sawtooth doesn't count.
  std::optional<Growth> steady_growth() const;

  // Returns a few points, oldest first, and denser towards the end.
  std::vector<Point> outline() const;

 private:
  std::uint64_t count_ = 0;
  std::vector<std::deque<Point>> levels_;  // level k holds every 4^k-th sample
};

}  // namespace stoker::supervisor
