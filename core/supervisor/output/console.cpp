#include "supervisor/output/console.hpp"

#include <fmt/core.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <cstdlib>

#include "foundation/base/text.hpp"
#include "foundation/os/clock.hpp"
#include "foundation/os/fd.hpp"
#include "storage/journal/record_text.hpp"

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

}  // namespace

Console::Console() : on_terminal_(stderr_is_terminal()) {}

bool Console::show(const Value& record) {
  if (record.has("once") && !shown_once_.insert(record["text"].text()).second) {
    return false;
  }
  // A script shows its own progress.
  if (record["type"].text() == "progress" && !journal::is_scripts_progress(record)) {
    show_progress(record);
  }
  const bool has_new_stack =
      record.has("stack") && shown_once_.insert(record["stack"].text()).second;
  const std::string line = journal::record_text(record, has_new_stack);
  if (!line.empty()) {
    write_above_progress((at_line_start_ ? "" : "\n") + printable(line) + "\n");
  }
  return true;
}

void Console::show_progress(const Value& record) {
  if (on_terminal_) {
    progress_line_ = journal::progress_text(record).substr(0, terminal_columns() - 1);
    write_above_progress("");
    return;
  }
  // Lines come often at first, to show that all is well, and later rarely, to keep the log short.
  constexpr double longest_interval_seconds = 30;
  const double now = os::steady_seconds();
  if (now >= next_plain_time_ || record["step"] == record["total_steps"]) {
    next_plain_time_ = now + 0.9 * plain_interval_seconds_;
    plain_interval_seconds_ = std::min(2 * plain_interval_seconds_, longest_interval_seconds);
    write_above_progress((at_line_start_ ? "" : "\n") + journal::progress_text(record) + "\n");
  }
}

void Console::pass_through(std::string_view output, int target) {
  if (target == STDERR_FILENO) {
    write_above_progress(output);
  } else if (!is_quiet_) {
    write(std::string(output), target);
  }
}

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

void Console::write(std::string text, int target) {
  constexpr std::size_t most_waiting_bytes = 1U << 20U;
  if (const std::size_t bytes = text.size(); bytes > 0 && queue_.backlog() < most_waiting_bytes) {
    queue_.post([text = std::move(text), target] { os::write_fully(target, text); }, bytes);
  }
}

void Console::finish() {
  progress_line_.clear();
  write_above_progress(at_line_start_ ? "" : "\n");
  queue_.wait_for_backlog(0, 2);
}

}  // namespace stoker::supervisor
