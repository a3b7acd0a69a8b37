#include "storage/journal/metrics.hpp"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>
#include <vector>

#include "storage/journal/reader.hpp"

namespace stoker::journal {
namespace {

struct Rewind {
  std::uint64_t seq;
  std::uint64_t step;  // the furthest back that this rewind or any later one goes
};

std::vector<Rewind> read_rewinds(Reader& reader) {
  std::vector<Rewind> rewinds;
  while (const auto record = reader.next("rewind")) {
    rewinds.push_back({(*record)["seq"].count(), (*record)["step"].count()});
  }
  for (std::size_t later = rewinds.size(); later > 1; --later) {
    rewinds[later - 2].step = std::min(rewinds[later - 2].step, rewinds[later - 1].step);
  }
  return rewinds;
}

// Visits a step's values in the order of their names. Most steps have the names of the step before,
// and so need no sorting.
class StepSorter {
 public:
  void visit_sorted(std::uint64_t step, std::vector<Value::Entry> values,
                    const MetricVisitor& visit) {
    if (!std::ranges::equal(values, last_, {}, &Value::Entry::key, &Value::Entry::key)) {
      order_.resize(values.size());
      std::iota(order_.begin(), order_.end(), 0);
      std::ranges::stable_sort(order_, {},
                               [&](std::size_t at) -> std::string_view { return values[at].key; });
    }
    last_ = std::move(values);
    for (std::size_t place = 0; place < order_.size(); ++place) {
      // If several values have the same name, the last value counts.
      const auto& [name, value] = last_[order_[place]];
      if (place + 1 == order_.size() || last_[order_[place + 1]].key != name) {
        visit(step, name, value);
      }
    }
  }

 private:
  std::vector<Value::Entry> last_;
  std::vector<std::size_t> order_;
};

// A script chooses its own steps, such as epochs for some metrics and updates for others, and
// repeats steps after a restart. So its values can only be sorted once all have been read.
class ScriptMetrics {
 public:
  void add(std::uint64_t step, const Value& values) {
    for (const auto& [name, value] : values.entries()) {
      points_.push_back({step, &*names_.insert(name).first, value.real()});
    }
  }

  void visit_sorted(const MetricVisitor& visit) {
    const auto key_of = [](const Point& point) { return std::tie(point.step, *point.name); };
    std::ranges::stable_sort(points_, {}, key_of);
    for (auto point = points_.begin(); point != points_.end(); ++point) {
      if (point + 1 == points_.end() || key_of(point[1]) != key_of(*point)) {
        visit(point->step, *point->name, point->value);
      }
    }
  }

 private:
  struct Point {
    std::uint64_t step;
    const std::string* name;
    double value;
  };

  std::set<std::string> names_;
  std::vector<Point> points_;
};

}  // namespace

std::uint64_t visit_surviving_metrics(const os::Path& journal, const MetricVisitor& visit,
                                      const RecordVisitor& visit_other) {
  Reader reader(journal);
  const std::vector<Rewind> rewinds = read_rewinds(reader);
  auto next_rewind = rewinds.begin();

  // Values are gathered by step first, since a redone evaluation appears twice, and a device's
  // metrics arrive a few steps after those that a plugin logs itself.
  constexpr std::size_t most_open_steps = 16;
  std::map<std::uint64_t, std::vector<Value::Entry>> gathered;
  StepSorter sorter;
  ScriptMetrics of_script;
  const auto deliver_down_to = [&](std::size_t steps) {
    for (; gathered.size() > steps; gathered.erase(gathered.begin())) {
      sorter.visit_sorted(gathered.begin()->first, std::move(gathered.begin()->second), visit);
    }
  };

  reader.seek(0);
  while (const auto record = reader.next()) {
    while (next_rewind != rewinds.end() && next_rewind->seq < (*record)["seq"].count()) {
      ++next_rewind;
    }
    const std::uint64_t record_step = (*record)["step"].count_or(0);
    const bool is_undone = next_rewind != rewinds.end() && record_step > next_rewind->step;
    const bool has_metrics = (*record)["type"].text() == "metrics";
    if (!has_metrics && visit_other) {
      visit_other(*record, is_undone);
    }
    if (!has_metrics || is_undone) {
      continue;
    }

    if (record->has("by_script")) {
      of_script.add(record_step, (*record)["values"]);
      continue;
    }
    const std::vector<Value::Entry>& values = (*record)["values"].entries();
    std::vector<Value::Entry>& of_step = gathered[record_step];
    of_step.insert(of_step.end(), values.begin(), values.end());
    deliver_down_to(most_open_steps);
  }
  deliver_down_to(0);
  of_script.visit_sorted(visit);
  return reader.damaged_lines();
}

}  // namespace stoker::journal
