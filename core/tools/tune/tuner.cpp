#include "tools/tune/tuner.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "foundation/base/text.hpp"
#include "foundation/printing/output.hpp"
#include "foundation/printing/table.hpp"
#include "launch/preflight/hardware.hpp"
#include "tools/tune/trial.hpp"
#include "tools/tune/tuned_config.hpp"

namespace stoker::tune {
namespace {

// A smaller gain may be noise.
constexpr double least_gain = 1.03;
constexpr const char* same_results = "the same";

std::string effect_on_results(const Measurement& before, const Measurement& after) {
  constexpr double rounding = 1e-3;
  double largest = 0;
  for (std::size_t at = 0; at < std::min(before.losses.size(), after.losses.size()); ++at) {
    const double difference = std::abs(after.losses[at] - before.losses[at]);
    largest = std::max(largest, difference > 0 ? difference / std::abs(before.losses[at]) : 0);
  }
  return largest == 0         ? same_results
         : largest < rounding ? "rounded differently"
                              : fmt::format("losses differ by up to {:.2g}%", 100 * largest);
}

std::string last_line_of(const std::string& text) {
  constexpr std::size_t most_bytes = 100;
  return split(trim(text), '\n').back().substr(0, most_bytes);
}

class Tuner {
 public:
  Tuner(const Request& request, supervisor::Context& context)
      : request_(&request),
        context_(&context),
        best_(run("the config as it is", request.overrides)),
        first_(best_.measurement) {
    if (!first_.failure.empty()) {
      throw bad_input("the config can't be tuned, since " + first_.failure);
    }
    rows_ = {{"setting", "step", "speed", "results", "kept"},
             {"(the config)", rough_step(first_), Value(), Value(), Value()}};
  }

  void try_all() {
    const bool is_torch = value("model.plugin") == Value("torch");
    if (is_torch) {
      try_setting("model.fused", true);
      try_setting("model.channels_last", true);
    }
    if (is_torch && request_->tries_mixed_precision) {
      try_setting("model.precision", "bf16-mixed");
    }
    try_processes();
    // Compiling takes about a minute, which only a longer run can win back.
    constexpr double compiling_seconds = 60;
    if (is_torch && seconds_for(best_.measurement) > compiling_seconds) {
      try_setting("model.compile", true);
    } else if (is_torch && value("model.compile") == Value(false)) {
      rows_.push_back(
          {"model.compile=true", Value(), Value(), "not tried, since the run is short", "no"});
    }
  }

  void finish() const {
    // A trial's own config lacks the trackers and the checkpoints.
    const config::Config whole =
        launch::prepare(*context_, request_->config, overrides(), {}).config;
    os::replace_file(request_->out,
                     tuned_config(request_->config, request_->out, overrides(), whole) + comments_);
    context_->console.finish();
    print(as_columns(rows_) +
          fmt::format(
              "\n{} has the settings that were kept. A step is {:.2f} times as fast with them.\n",
              request_->out.string(), first_.step_seconds / best_.measurement.step_seconds));
  }

 private:
  const Value& value(const char* key) const { return best_.prepared.config.value(key); }

  std::vector<std::string> overrides() const {
    std::vector<std::string> all = request_->overrides;
    all.insert(all.end(), kept_.begin(), kept_.end());
    return all;
  }

  static std::string rough_step(const Measurement& measured) {
    return fmt::format("{:.4g} ms", 1000 * measured.step_seconds);
  }

  // A stream's length is unknown, and so is taken to be long.
  double seconds_for(const Measurement& measured) const {
    constexpr std::uint64_t many_steps = 100'000;
    const std::uint64_t steps =
        best_.prepared.total_steps > 0 ? best_.prepared.total_steps : many_steps;
    return measured.first_step_seconds + static_cast<double>(steps) * measured.step_seconds;
  }

  Trial run(const std::string& label, const std::vector<std::string>& overrides) const {
    context_->console.set_quiet(false);
    context_->console.show(ipc::log_record("info", "trying " + label));
    context_->console.set_quiet(true);
    try {
      Trial trial = run_trial(*context_, request_->config, overrides);
      context_->console.set_quiet(false);
      return trial;
    } catch (...) {
      context_->console.set_quiet(false);
      throw;
    }
  }

  // Returns whether the setting is kept.
  bool try_setting(const char* key, const Value& wanted) {
    if (value(key) == wanted) {
      return false;
    }
    const std::string setting = fmt::format("{}={}", key, brief_text(wanted));
    std::vector<std::string> tried = overrides();
    tried.push_back(setting);
    try {
      Trial trial = run(setting, tried);
      const Measurement& measured = trial.measurement;
      if (!measured.failure.empty()) {
        throw failed(measured.failure);
      }
      const bool is_kept = seconds_for(best_.measurement) > least_gain * seconds_for(measured);
      const std::string effect = effect_on_results(best_.measurement, measured);
      rows_.push_back(
          {setting, rough_step(measured),
           fmt::format("{:.2f}x", best_.measurement.step_seconds / measured.step_seconds), effect,
           is_kept ? "yes" : "no"});
      if (is_kept && effect != same_results) {
        comments_ += fmt::format("# {} changes the results: {}.\n", setting, effect);
      }
      if (is_kept) {
        kept_.push_back(setting);
        best_ = std::move(trial);
      }
      return is_kept;
    } catch (const Failure& failure) {
      std::string why = last_line_of(failure.what());
      context_->secrets.hide_in(why);
      rows_.push_back({setting, Value(), Value(), "fails: " + why, "no"});
      return false;
    }
  }

  // Doubles a count for as long as that helps, or else halves it.
  void try_counts(const char* key, std::uint64_t least, std::uint64_t most) {
    const std::uint64_t first = value(key).count();
    for (std::uint64_t count = first;
         count < most && try_setting(key, std::clamp<std::uint64_t>(2 * count, 1, most));) {
      count = value(key).count();
    }
    for (std::uint64_t count = first; count > least && count == value(key).count(); count /= 2) {
      try_setting(key, count / 2);
    }
  }

  void try_processes() {
    constexpr double noticeable_wait = 0.02;
    const std::uint64_t cpus =
        std::max<std::uint64_t>(launch::usable_cpus() / value("runtime.ranks").count(), 1);
    try_counts("runtime.threads", 1, cpus);
    // More loaders help only a model that waits for its data.
    try_counts("data.workers", 0, best_.measurement.data_wait > noticeable_wait ? cpus : 0);
    if (value("data.workers") != Value(0)) {
      constexpr std::uint64_t most_slots = 512;
      try_setting("data.prefetch",
                  std::min(4 * launch::plan_processes(best_.prepared).ring_slots, most_slots));
    }
  }

  const Request* request_;
  supervisor::Context* context_;
  Trial best_;
  Measurement first_;
  std::vector<std::string> kept_;
  std::string comments_;
  std::vector<Row> rows_;
};

}  // namespace

void tune(const Request& request, supervisor::Context& context) {
  Tuner tuner(request, context);
  tuner.try_all();
  tuner.finish();
}

}  // namespace stoker::tune
