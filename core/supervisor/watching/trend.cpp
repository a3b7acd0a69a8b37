#include "supervisor/watching/trend.hpp"

#include <algorithm>
#include <array>

namespace stoker::supervisor {
namespace {

constexpr std::size_t points_in_level = 16;

// Compares the minima of the last four stretches, each of which must lie well above the one before.
std::optional<Trend::Growth> growth_in(const std::deque<Trend::Point>& points,
                                       std::ptrdiff_t stretch) {
  if (std::ssize(points) < 4 * stretch) {
    return std::nullopt;
  }
  const auto first = points.end() - 4 * stretch;
  std::array<std::uint64_t, 4> floors{};
  auto start = first;
  for (std::uint64_t& floor : floors) {
    floor = std::ranges::min_element(start, start + stretch, {}, &Trend::Point::value)->value;
    start += stretch;
  }
  for (std::size_t next = 1; next < floors.size(); ++next) {
    if (floors[next] <= floors[next - 1] ||
        floors[next] - floors[next - 1] < (floors.back() - floors.front()) / 8) {
      return std::nullopt;
    }
  }
  return Trend::Growth{floors.back() - floors.front(), (first + 3 * stretch)->time - first->time};
}

}  // namespace

void Trend::add(Point point) {
  // A coarser level starts as a sample of the finer one, which still holds everything.
  if (levels_.empty()) {
    levels_.emplace_back();
  } else if (levels_.back().size() == points_in_level) {
    const std::deque<Point> finer = levels_.back();
    levels_.push_back({finer[0], finer[4], finer[8], finer[12]});
  }
  std::uint64_t stride = 1;
  for (std::deque<Point>& level : levels_) {
    if (count_ % stride == 0) {
      level.push_back(point);
    }
    if (level.size() > points_in_level) {
      level.pop_front();
    }
    stride *= 4;
  }
  ++count_;
}

std::optional<Trend::Growth> Trend::steady_growth() const {
  std::optional<Growth> largest;
  for (const std::deque<Point>& level : levels_) {
    for (const std::ptrdiff_t stretch : {2, 4}) {
      const std::optional<Growth> growth = growth_in(level, stretch);
      largest = growth && (!largest || growth->amount > largest->amount) ? growth : largest;
    }
  }
  return largest;
}

std::vector<Trend::Point> Trend::outline() const {
  std::vector<Point> points;
  for (const std::deque<Point>& level : levels_) {
    for (const std::size_t place : {std::size_t{0}, level.size() / 2, level.size() - 1}) {
      points.push_back(level[place]);
    }
  }
  std::ranges::sort(points, {}, &Point::time);
  const auto coincide = [](const Point& a, const Point& b) { return a.time == b.time; };
  points.erase(std::unique(points.begin(), points.end(), coincide), points.end());
  return points;
}

}  // namespace stoker::supervisor
