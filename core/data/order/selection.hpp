#pragma once

#include <cstdint>
#include <optional>

#include "config/settings.hpp"
#include "data/order/shuffle.hpp"
#include "host/plugin/shapes.hpp"

namespace stoker::data {

// Says which of its dataset's samples a set has, after splits, `subset` and `limit`. They are a
// range of one seeded permutation, which takes no memory. Overlapping samples are split into
// consecutive parts instead, and each part is permuted. Stored runs depend on the exact output.
class Selection {
 public:
  // Throws if a split leaves nothing.
  Selection(const config::Settings& settings, std::size_t set, const plugin::SetInfo& info);

  std::uint64_t size() const { return count_; }
  // Returns the selection's offset, which changes when other splits give the set other samples.
  std::uint64_t first() const { return part_start_ + first_; }
  bool is_drawn() const { return shuffle_.has_value(); }

  // Returns the dataset's index of the set's sample number `place`.
  std::uint64_t operator()(std::uint64_t place) const {
    return shuffle_ ? part_start_ + (*shuffle_)(first_ + place) : place;
  }
  bool contains(std::uint64_t index) const {
    index -= part_start_;
    return index < part_size_ &&
           (shuffle_ ? shuffle_->position_of(index) : index) - first_ < count_;
  }

 private:
  std::optional<Shuffle> shuffle_;
  // The permutation covers this part of the dataset.
  std::uint64_t part_start_ = 0;
  std::uint64_t part_size_;
  std::uint64_t first_ = 0;
  std::uint64_t count_;
};

}  // namespace stoker::data
