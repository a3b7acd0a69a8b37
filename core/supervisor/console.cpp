#include "supervisor/console.hpp"

#include <fmt/core.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <cmath>
#include <cstdlib>

#include "base/json.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "os/clock.hpp"
#include "os/fd.hpp"

namespace stoker::supervisor {
namespace {

constexpr std::string_view erase_line = "\r\x1b[K";

bool stderr_is_terminal() {
  const char* kind = std::getenv("TERM");
  return ::isatty(STDERR_FILENO) == 1 && (kind == nullptr || std::string_view(kind) != "dumb");
}

std::size_t terminal_columns() {
  winsize size{};
  return ::ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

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

std::string progress_text(const Value& record) {
  const std::uint64_t total = record["total_steps"].count();
  return fmt::format(
      "step {}/{}  epoch {}  loss {}  {} samples/s  data wait {:.0f}%  {} left",
      record["step"].count(), total > 0 ? std::to_string(total) : "?", record["epoch"].count(),
      short_number(record["loss"]), rough_count(record["samples_per_s"].real()),
      100 * record["data_wait"].real(),
      record.has("seconds_left") ? rough_duration(record["seconds_left"].real()) : "?");
}

}  // namespace

std::string metrics_text(const Value& metrics) {
  std::vector<std::string> parts;
  for (const auto& [name, value] : metrics.entries()) {
    parts.push_back(name + " " + short_number(value));
  }
  return join(parts, "  ");
}

Console::Console() : on_terminal_(stderr_is_terminal()) {}

bool Console::show(const Value& record) {
  if (record.has("once") && !shown_once_.insert(record["text"].text()).second) {
    return false;
  }
  const std::string& type = record["type"].text();
  std::string line;
  if (type == "progress") {
    show_progress(record);
  } else if (type == "log") {
    const std::string& level = record["level"].text();
    line = fmt::format("stoker: {}{}", level == "info" ? "" : level + ": ", record["text"].text());
  } else if (type == "incident") {
    const std::string& stack = record["stack"].text();
    line = fmt::format("stoker: warning: {}; {}\n{}", record["verdict"].text(),
                       record["consequence"].text(), shown_once_.insert(stack).second ? stack : "");
    line.pop_back();
  } else if (type == "skipped") {
    line = fmt::format("stoker: warning: {}; it is skipped from now on", record["reason"].text());
  } else if (type == "metrics" && record.has("set") && record["set"].text() != "train") {
    line = fmt::format("step {}  epoch {}  {}", record["step"].count(), record["epoch"].count(),
                       metrics_text(record["values"]));
  }
  if (!line.empty()) {
    write_above_progress((at_line_start_ ? "" : "\n") + printable(line) + "\n");
  }
  return true;
}

void Console::show_progress(const Value& record) {
  if (on_terminal_) {
    progress_line_ = progress_text(record).substr(0, terminal_columns() - 1);
    write_above_progress("");
    return;
  }
  // Often at first, to show that all is well; then rarely, to keep a long run's log short.
  constexpr double longest_interval_seconds = 30;
  const double now = os::steady_seconds();
  if (now >= next_plain_time_ || record["step"] == record["total_steps"]) {
    next_plain_time_ = now + 0.9 * plain_interval_seconds_;
    plain_interval_seconds_ = std::min(2 * plain_interval_seconds_, longest_interval_seconds);
    write_above_progress((at_line_start_ ? "" : "\n") + progress_text(record) + "\n");
  }
}

void Console::pass_through(std::string_view output) { write_above_progress(output); }

void Console::write_above_progress(std::string_view text) {
  if (is_quiet_) {
    progress_line_.clear();
    return;
  }
  at_line_start_ = text.empty() ? at_line_start_ : text.ends_with('\n');
  const std::string_view erase = progress_shown_ ? erase_line : "";
  progress_shown_ = at_line_start_ && !progress_line_.empty();
  write(fmt::format("{}{}{}", erase, text, progress_shown_ ? progress_line_ : ""));
}

void Console::write(std::string text) {
  constexpr std::size_t most_waiting_bytes = 1U << 20U;
  if (const std::size_t bytes = text.size(); bytes > 0 && queue_.backlog() < most_waiting_bytes) {
    queue_.post([text = std::move(text)] { os::write_fully(STDERR_FILENO, text); }, bytes);
  }
}

void Console::finish() {
  progress_line_.clear();
  write_above_progress(at_line_start_ ? "" : "\n");
  queue_.wait_for_backlog(0, 2);
}

}  // namespace stoker::supervisor
