// Makes batches that fit data.batch_elements. The samples are sorted by length and cut into
// buckets. A bucket's longest sample decides its batch size. A pass shuffles each bucket and then
// all batches, so all passes have equally many batches. Stored runs depend on the exact output.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "data/order/selection.hpp"
#include "host/plugin/dataset.hpp"

namespace stoker::data {

// Returns the field that the budget counts, or nothing without a budget. Throws if no field fits.
std::optional<std::size_t> measured_field(const plugin::SetInfo& given,
                                          const config::Settings& settings,
                                          const plugin::SetInfo* training);

// Returns text such as "has 9 elements, more than...".
std::string oversize_text(std::uint64_t length, std::uint64_t budget);

// The index is stored in the cache.
class LengthIndex {
 public:
  // The probe calls this. Returns a checksum of the index.
  static std::string build(plugin::Dataset& dataset, std::size_t set, std::size_t field,
                           const config::Settings& settings, plugin::Services& services);

  LengthIndex(std::size_t set, const config::Settings& settings, plugin::Services& services);

  plugin::Listing list(std::uint64_t pass) const;

  struct Bucket {
    std::uint64_t first;  // an index into members_
    std::uint64_t count;
    std::uint64_t rows;
  };

 private:
  std::span<const Bucket> buckets_;
  std::span<const std::uint64_t> members_;
  std::optional<std::uint64_t> key_;  // the shuffle key; without it, the longest come first
  bool drops_last_;
};

}  // namespace stoker::data
