#include "rank/runtime/metric_sums.hpp"

namespace stoker::runtime {

void MetricSums::add_reported(const std::vector<Total>& totals) {
  for (const Total& total : totals) {
    if (total.reported) {
      add(total.name, total.sum, total.weight);
    }
  }
}

void MetricSums::add(std::string_view name, double sum, double weight) {
  const std::size_t at = index_.find(totals_, &Total::name, name);
  if (at == totals_.size()) {
    totals_.push_back({std::string(name)});
    index_.update(totals_, &Total::name);
  }
  Total& total = totals_[at];
  total.sum += sum;
  total.weight += weight;
  total.reported = true;
}

void MetricSums::clear() {
  for (Total& total : totals_) {
    total.sum = 0;
    total.weight = 0;
    total.reported = false;
  }
}

std::optional<double> MetricSums::sum_of(std::string_view name) const {
  const std::size_t at = index_.find(totals_, &Total::name, name);
  return at < totals_.size() && totals_[at].reported ? std::optional(totals_[at].sum)
                                                     : std::nullopt;
}

double MetricSums::weight_of(std::string_view name) const {
  const std::size_t at = index_.find(totals_, &Total::name, name);
  return at < totals_.size() ? totals_[at].weight : 0;
}

Value MetricSums::means(const std::string& prefix) const {
  Value values = Value::table();
  for (const Total& total : totals_) {
    if (total.weight != 0) {
      values.set(prefix + "/" + total.name, total.sum / total.weight);
    }
  }
  return values;
}

Value MetricSums::to_value() const {
  Value stored = Value::table();
  for (const Total& total : totals_) {
    stored.set(total.name, Value::table({{"sum", total.sum}, {"weight", total.weight}}));
  }
  return stored;
}

MetricSums MetricSums::from_value(const Value& stored) {
  MetricSums sums;
  for (const auto& [name, total] : stored.entries()) {
    sums.add(name, total["sum"].real(), total["weight"].real());
  }
  return sums;
}

}  // namespace stoker::runtime
