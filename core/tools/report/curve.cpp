#include "tools/report/curve.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace stoker::report {

void Curve::Bucket::merge(const Bucket& other) {
  first_x = std::min(first_x, other.first_x);
  last_x = std::max(last_x, other.last_x);
  has_non_finite = has_non_finite || other.has_non_finite;
  least = std::min(least, other.least);
  greatest = std::max(greatest, other.greatest);
  count += other.count;
  if (other.count > 0) {
    mean =
        std::lerp(mean, other.mean, static_cast<double>(other.count) / static_cast<double>(count));
  }
}

void Curve::add(std::uint64_t x, double y) {
  const Bucket point = std::isfinite(y) ? Bucket{x, x, 1, y, y, y, false}
                                        : Bucket{x, x, 0, 0, HUGE_VAL, -HUGE_VAL, true};
  const auto place = std::ranges::lower_bound(buckets_, key_of(point), {},
                                              [&](const Bucket& bucket) { return key_of(bucket); });
  if (place != buckets_.end() && key_of(*place) == key_of(point)) {
    place->merge(point);
  } else {
    buckets_.insert(place, point);
    shrink_to(most_points);
  }
}

void Curve::shrink_to(std::size_t points) {
  while (buckets_.size() > std::max<std::size_t>(points, 2)) {
    ++shift_;
    std::vector<Bucket> wider;
    for (const Bucket& bucket : buckets_) {
      if (!wider.empty() && key_of(wider.back()) == key_of(bucket)) {
        wider.back().merge(bucket);
      } else {
        wider.push_back(bucket);
      }
    }
    buckets_ = std::move(wider);
  }
}

std::string Curve::json() const {
  std::string points;
  for (const Bucket& bucket : buckets_) {
    points += fmt::format("{}[{},", points.empty() ? "" : ",", bucket.last_x);
    if (bucket.count == 1 && !bucket.has_non_finite) {
      points += fmt::format("{:.6g}", bucket.mean);
    } else {
      points += bucket.count == 0 ? "null,null,null"
                                  : fmt::format("{:.6g},{:.6g},{:.6g}", bucket.mean, bucket.least,
                                                bucket.greatest);
    }
    points += bucket.has_non_finite ? ",true]" : "]";
  }
  return "[" + points + "]";
}

}  // namespace stoker::report
