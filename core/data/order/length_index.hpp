// Batches by a budget of elements. The samples, sorted by length, are cut into buckets, each with
// as many rows in a batch as fit its longest. A pass shuffles within each bucket, and then all
// batches, so every pass has as many. Stored runs depend on its exact output.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "data/order/selection.hpp"
#include "host/plugin/dataset.hpp"

namespace stoker::data {

// The one whose elements count; nothing without a budget. Throws if it has none.
std::optional<std::size_t> measured_field(const plugin::SetInfo& given,
                                          const config::Settings& settings,
                                          const plugin::SetInfo* training);

// "has 9 elements, more than..."
std::string oversize_text(std::uint64_t length, std::uint64_t budget);

// It lies in the cache.
class LengthIndex {
 public:
  // In the probe. Returns a checksum of the plan.
  static std::string build(plugin::Dataset& dataset, std::size_t set, std::size_t field,
                           const config::Settings& settings, plugin::Services& services);

  LengthIndex(std::size_t set, const config::Settings& settings, plugin::Services& services);

  plugin::Listing list(std::uint64_t pass) const;

  struct Bucket {
    std::uint64_t first;  // among the members
    std::uint64_t count;
    std::uint64_t rows;
  };

 private:
  std::span<const Bucket> buckets_;
  std::span<const std::uint64_t> members_;
  std::optional<std::uint64_t> key_;  // unless the batches go from the longest to the shortest
  bool drops_last_;
};

}  // namespace stoker::data
