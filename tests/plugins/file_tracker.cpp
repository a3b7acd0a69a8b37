#include <cstdint>

#include "mischief.hpp"

namespace {

// Writes "step name" for each metric that is new. Its faults strike at a step.
class FileTracker {
 public:
  static stoker::OptionList options() {
    using stoker::Option;
    return mischief::with_fault_options(
        {Option::path("path", "").defaults_to("points"),
         Option::integer("refuse_from", "Refuses train/loss from this step.").defaults_to("0"),
         Option::integer("refuse_to", "Up to this one; with -1, everything.").defaults_to("0")});
  }

  explicit FileTracker(stoker::Options options) : options_(options), fault_(options) {}

  void on_metric(const stoker::Metric& metric) {
    const auto step = static_cast<std::int64_t>(metric.step);
    const auto last = options_.get<std::int64_t>("refuse_to");
    if (step >= options_.get<std::int64_t>("refuse_from") &&
        (last < 0 || (step <= last && metric.name == "train/loss"))) {
      throw stoker::Refused("no thanks");
    }
    fault_.strike(metric.step);
    if (!metric.is_repeat) {
      lines_ += std::to_string(metric.step) + " " + std::string(metric.name) + "\n";
    }
  }

  void flush() {
    if (!lines_.empty()) {
      lines_.pop_back();
      mischief::append_line(options_.get<std::string>("path"), std::exchange(lines_, {}));
    }
  }

 private:
  stoker::Options options_;
  mischief::Fault fault_;
  std::string lines_;
};

}  // namespace

STOKER_TRACKER("file_tracker", FileTracker)
