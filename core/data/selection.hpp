#pragma once

#include <cstdint>
#include <optional>

#include "config/settings.hpp"
#include "data/shuffle.hpp"

namespace stoker::data {

// Which of its dataset's samples a set has, after splits, `subset` and `limit`: a run of one
// seeded permutation of them, so it takes no memory. Stored runs depend on its exact output.
class Selection {
 public:
  // Throws if a split leaves nothing.
  Selection(const config::Settings& settings, std::size_t set, std::uint64_t all_samples);

  std::uint64_t size() const { return count_; }
  std::uint64_t first() const { return first_; }
  bool is_drawn() const { return shuffle_.has_value(); }

  // The index of its member at `place`.
  std::uint64_t operator()(std::uint64_t place) const {
    return shuffle_ ? (*shuffle_)(first_ + place) : place;
  }
  bool contains(std::uint64_t index) const {
    return (shuffle_ ? shuffle_->position_of(index) : index) - first_ < count_;
  }

 private:
  std::optional<Shuffle> shuffle_;
  std::uint64_t first_ = 0;
  std::uint64_t count_;
};

}  // namespace stoker::data
