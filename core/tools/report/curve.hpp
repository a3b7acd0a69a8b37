#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace stoker::report {

// A series of any length, in bounded memory. Neighbours are merged into their mean, their least and
// their greatest, so that no spike is lost.
class Curve {
 public:
  static constexpr std::size_t most_points = 2048;

  void add(std::uint64_t x, double y);
  std::size_t size() const { return buckets_.size(); }
  void shrink_to(std::size_t points);

  // As JSON, since a tree would take twenty times the memory. A list of [x, y], or [x, mean, least,
  // greatest]. A fifth item, true, says that a value there wasn't finite; if none was, the three
  // before it are null.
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
  unsigned shift_ = 0;           // each is 2^shift wide, so that the curves of runs line up
};

}  // namespace stoker::report
