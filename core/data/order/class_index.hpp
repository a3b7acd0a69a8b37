#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "host/plugin/dataset.hpp"

namespace stoker::data {

// Groups the training samples by class, for data.class_weights. The index is stored in the cache.
class ClassIndex {
 public:
  // The probe calls this. Returns a checksum of the labels.
  static std::string build(plugin::Dataset& dataset, const config::Settings& settings,
                           plugin::Services& services);

  ClassIndex(const config::Settings& settings, plugin::Services& services);

  // Returns a sample's index. Stored runs depend on the exact result.
  std::uint64_t draw(std::uint64_t key) const;

 private:
  std::span<const std::uint64_t> starts_;  // where each class starts in members_, then the end
  std::span<const std::uint64_t> members_;
  std::vector<double> summed_weights_;
};

}  // namespace stoker::data
