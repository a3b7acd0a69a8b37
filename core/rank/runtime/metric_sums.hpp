#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "foundation/base/name_index.hpp"
#include "foundation/base/packing.hpp"

namespace stoker::runtime {

// Sums and weights of metrics, over a batch, a logging window or a set.
class MetricSums {
 public:
  struct Total {
    std::string name;
    double sum = 0;
    double weight = 0;
    bool reported = false;
    STOKER_MEMBERS(name, sum, weight, reported)
  };

  MetricSums() = default;
  // pack() and unpack() use this constructor and members().
  explicit MetricSums(const std::vector<Total>& totals) { add_reported(totals); }
  std::tuple<const std::vector<Total>&> members() const { return {totals_}; }

  void add(std::string_view name, double sum, double weight);
  void add(const MetricSums& other) { add_reported(other.totals_); }
  // Keeps the names, so that a steady run allocates nothing.
  void clear();

  // Returns nothing if the metric wasn't reported.
  std::optional<double> sum_of(std::string_view name) const;
  double weight_of(std::string_view name) const;
  // Returns the means, named "PREFIX/name". A metric with a weight of 0 is left out.
  Value means(const std::string& prefix) const;

  Value to_value() const;
  static MetricSums from_value(const Value& stored);

 private:
  void add_reported(const std::vector<Total>& totals);

  std::vector<Total> totals_;
  NameIndex<Total> index_;
};

}  // namespace stoker::runtime
