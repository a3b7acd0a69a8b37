#include "tools/report/run_data.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <deque>
#include <map>

#include "foundation/base/json.hpp"
#include "foundation/base/text.hpp"
#include "storage/journal/metrics.hpp"
#include "storage/journal/run_folder.hpp"
#include "tools/report/curve.hpp"
#include "tools/report/gallery.hpp"
#include "tools/report/time_split.hpp"

namespace stoker::report {
namespace {

using Curves = std::map<std::string, Curve>;

constexpr std::size_t most_names = 500;
constexpr std::size_t most_marks = 100;
constexpr std::size_t most_text_bytes = 30'000;

std::string cut_short(const std::string& text, std::size_t most_bytes) {
  return text.size() <= most_bytes ? text : text.substr(0, most_bytes) + " [...]";
}

// Returns the value's size in the page, where an escaped '<' takes six bytes.
std::size_t bytes_in_page(const Value& value) {
  const std::string json = to_json(value);
  return json.size() + 5 * static_cast<std::size_t>(std::ranges::count(json, '<'));
}

class RunDataBuilder {
 public:
  explicit RunDataBuilder(const Value& overview)
      : overview_(&overview), folder_(overview["folder"].text()) {}

  Value run(std::size_t most_bytes) {
    read_journal();
    Value run_data =
        Value::table({{"time", time_.to_value()},
                      {"advice", Value::list_of(time_.advice((*overview_)["settings"]))},
                      {"images", gallery_.to_value(folder_.path(), most_bytes * 3 / 10)},
                      {"marks", marks(most_bytes / 7)},
                      {"marked", marked_},
                      {"texts", texts(most_bytes / 20)},
                      {"config", cut_short(read_part(folder_.path(), folder_.config(), most_bytes),
                                           most_bytes / 5)}});
    add_curves(run_data, most_bytes - std::min(bytes_in_page(run_data), most_bytes));
    run_data.set("notes", Value::list_of(notes_));
    return run_data;
  }

 private:
  void read_journal() {
    try {
      const std::uint64_t damaged = journal::visit_surviving_metrics(
          folder_.events(),
          [&](std::uint64_t step, const std::string& name, const Value& value) {
            add_point(by_step_, name, step, value);
          },
          [&](const Value& record, bool is_undone) { note(record, is_undone); });
      if (damaged > 0) {
        notes_.push_back(
            fmt::format("its journal has {}, left out here", counted(damaged, "damaged line")));
      }
    } catch (const Failure& failure) {
      notes_.push_back(fmt::format("its journal can't be read to the end: {}", failure.what()));
    }
    if (has_further_names_) {
      notes_.push_back(
          fmt::format("only its first {} metrics are shown; `stoker metrics` has all", most_names));
    }
  }

  void add_point(Curves& curves, const std::string& name, std::uint64_t x, const Value& y) {
    if (curves.size() == most_names && !curves.contains(name)) {
      has_further_names_ = true;
    } else if (!name.ends_with("/samples") && !y.is_null()) {
      curves[name].add(x, y.real());
    }
  }

  void note(const Value& record, bool is_undone) {
    const std::string& type = record["type"].text();
    first_time_ = first_time_.value_or(record["time"].real());
    const auto milliseconds =
        static_cast<std::uint64_t>(1000 * std::max(record["time"].real() - *first_time_, 0.0));
    time_.note(record, is_undone);
    if (type == "readings") {
      for (const auto& [name, value] : record["values"].entries()) {
        add_point(by_time_, name, milliseconds, value);
      }
    } else if (type == "image" && !is_undone) {
      gallery_.note(record);
    } else if (type == "text" && !is_undone &&
               (texts_.size() < most_names || texts_.contains(record["name"].text()))) {
      texts_[record["name"].text()] = {record["step"].count(),
                                       cut_short(record["text"].text(), most_text_bytes)};
    } else if (type == "config" || type == "incident") {
      is_resumed_ = type == "config";
    }
    if (Value mark = mark_for(record); !mark.is_null()) {
      mark.set("step", record["step"]);
      mark.set("milliseconds", milliseconds);
      keep(std::move(mark));
    }
  }

  Value mark_for(const Value& record) const {
    const std::string& type = record["type"].text();
    if (type == "incident") {
      const std::string text =
          fmt::format("{}; {}", record["verdict"].text(), record["consequence"].text());
      return Value::table({{"kind", record["kind"]},
                           {"text", cut_short(text, 1000)},
                           {"report", record["report"]}});
    }
    if (type == "rewind") {
      return Value::table(
          {{"kind", is_resumed_ ? "resume" : "restart"},
           {"text", fmt::format("continued from step {}", record["step"].count())}});
    }
    if (type == "nonfinite") {
      return Value::table(
          {{"kind", "not finite"},
           {"text", fmt::format("a loss or gradient of data.{}", record["set"].text())}});
    }
    return {};
  }

  // Beyond most_marks, only the earliest and the latest marks are kept.
  void keep(Value mark) {
    ++marked_;
    marks_.push_back(std::move(mark));
    if (marks_.size() > most_marks) {
      marks_.erase(marks_.begin() + most_marks / 2);
    }
  }

  Value marks(std::size_t most_bytes) {
    while (bytes_in_page(Value::list_of(marks_)) > most_bytes && !marks_.empty()) {
      marks_.erase(marks_.begin() + std::ssize(marks_) / 2);
    }
    most_bytes -= std::min(bytes_in_page(Value::list_of(marks_)), most_bytes);
    for (Value& mark : marks_) {
      const std::string name = mark["report"].text_or("");
      const Value text =
          cut_short(read_part(folder_.incidents(), name, most_text_bytes + 1), most_text_bytes);
      if (const std::size_t bytes = bytes_in_page(text);
          !text.text().empty() && bytes <= most_bytes) {
        most_bytes -= bytes;
        mark.set("details", text);
      }
    }
    return Value::list_of(marks_);
  }

  Value texts(std::size_t most_bytes) const {
    Value shown = Value::list();
    for (const auto& [name, latest] : texts_) {
      const Value text =
          Value::table({{"name", name}, {"step", latest.first}, {"text", latest.second}});
      if (const std::size_t bytes = bytes_in_page(text); bytes <= most_bytes) {
        most_bytes -= bytes;
        shown.push(text);
      }
    }
    return shown;
  }

  void add_curves(Value& run_data, std::size_t most_bytes) {
    constexpr std::size_t fewest_points = 8;
    constexpr std::size_t bytes_of_point = 40;
    const std::size_t count = std::max<std::size_t>(by_step_.size() + by_time_.size(), 1);
    // Short curves leave room for long ones.
    for (std::size_t points =
             std::clamp(4 * most_bytes / bytes_of_point / count, fewest_points, Curve::most_points);
         ; points /= 2) {
      Value both;
      for (const auto& [key, curves] : {std::pair("curves", &by_step_), {"readings", &by_time_}}) {
        both.set(key, Value::table());
        for (auto& [name, curve] : *curves) {
          curve.shrink_to(points);
          both.slot(key).set(name, curve.json());
        }
      }
      if (points <= fewest_points || bytes_in_page(both) <= most_bytes) {
        run_data.set("curves", std::move(both.slot("curves")));
        run_data.set("readings", std::move(both.slot("readings")));
        return;
      }
    }
  }

  const Value* overview_;
  journal::RunFolder folder_;
  Curves by_step_;
  Curves by_time_;
  TimeSplit time_;
  Gallery gallery_;
  std::deque<Value> marks_;
  std::uint64_t marked_ = 0;
  std::map<std::string, std::pair<std::uint64_t, std::string>> texts_;  // the latest, with its step
  std::vector<std::string> notes_;
  std::optional<double> first_time_;
  bool is_resumed_ = false;
  bool has_further_names_ = false;
};

}  // namespace

Value run_data_of(const Value& overview, std::size_t most_bytes) {
  return RunDataBuilder(overview).run(most_bytes);
}

}  // namespace stoker::report
