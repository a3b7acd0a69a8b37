#include "storage/journal/record_text.hpp"

#include <fmt/core.h>

#include <cmath>

#include "foundation/base/json.hpp"
#include "foundation/base/text.hpp"
#include "foundation/base/units.hpp"

namespace stoker::journal {
namespace {

std::string short_number(const Value& value) {
  if (value.is_null()) {
    return "-";
  }
  if (value.is(Value::Type::integer)) {
    return std::to_string(value.integer());
  }
  const double size = std::abs(value.real());
  if (!std::isfinite(size)) {
    return number_text(value.real());
  }
  return size == 0 || (size >= 0.01 && size < 1e6) ? fmt::format("{:.4f}", value.real())
                                                   : fmt::format("{:.3e}", value.real());
}

}  // namespace

std::string progress_text(const Value& record) {
  if (is_scripts_progress(record)) {
    return fmt::format("step {}  {:.3g} steps/s  data wait {:.0f}%", record["step"].count(),
                       1 / record["step_seconds"].real(), 100 * record["data_wait"].real());
  }
  const std::uint64_t total = record["total_steps"].count();
  return fmt::format(
      "step {}/{}  epoch {}  loss {}  {} samples/s  data wait {:.0f}%  {} left",
      record["step"].count(), total > 0 ? std::to_string(total) : "?", record["epoch"].count(),
      short_number(record["loss"]), rough_count(record["samples_per_s"].real()),
      100 * record["data_wait"].real(),
      record.has("seconds_left") ? rough_duration(record["seconds_left"].real()) : "?");
}

std::string metrics_text(const Value& metrics) {
  std::vector<std::string> parts;
  for (const auto& [name, value] : metrics.entries()) {
    parts.push_back(name + " " + short_number(value));
  }
  return join(parts, "  ");
}

std::string record_text(const Value& record, bool with_stack) {
  const std::string& type = record["type"].text();
  if (type == "log") {
    const std::string& level = record["level"].text();
    return fmt::format("stoker: {}{}", level == "info" ? "" : level + ": ", record["text"].text());
  }
  if (type == "incident") {
    std::string text =
        fmt::format("stoker: warning: {}; {}\n{}", record["verdict"].text(),
                    record["consequence"].text(), with_stack ? record["stack"].text() : "");
    text.pop_back();
    return text;
  }
  if (type == "skipped") {
    return fmt::format("stoker: warning: {}; it is skipped from now on", record["reason"].text());
  }
  if (type == "metrics" && record.has("set") && record["set"].text() != "train") {
    return fmt::format("step {}  epoch {}  {}", record["step"].count(), record["epoch"].count(),
                       metrics_text(record["values"]));
  }
  return "";
}

}  // namespace stoker::journal
