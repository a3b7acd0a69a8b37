#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace stoker::report {

// A series of any length, in bounded memory. Neighbouring points are merged into their mean,
// minimum and maximum, so that no spike is lost.
class Curve {
 public:
  static constexpr std::size_t most_points = 2048;

  void add(std::uint64_t x, double y);
  std::size_t size() const { return buckets_.size(); }
  void shrink_to(std::size_t points);

  // Returns JSON text, since a Value tree would take twenty times the memory. It is a list of [x,
  // y] or [x, mean, least, greatest]. A fifth item, true, means that a value there was not finite.
  // If no value there was finite, then mean, least and greatest are null.
  std::string json() const;

 private:
  struct Bucket {
    std::uint64_t first_x;
    std::uint64_t last_x;
    std::uint64_t count;  // of finite values
    double mean;
    double least;
    double greatest;
    bool has_non_finite;

    void merge(const Bucket& other);
  };

  std::uint64_t key_of(const Bucket& bucket) const { return bucket.first_x >> shift_; }

  std::vector<Bucket> buckets_;  // by x
  unsigned shift_ = 0;           // buckets are 2^shift_ wide, so that runs' curves line up
};

}  // namespace stoker::report
