#include <fmt/core.h>

#include <map>

#include "cli/commands/commands.hpp"
#include "foundation/base/text.hpp"
#include "foundation/os/clock.hpp"
#include "foundation/printing/output.hpp"
#include "storage/journal/output.hpp"
#include "storage/journal/reader.hpp"
#include "storage/journal/record_text.hpp"
#include "storage/journal/run_folder.hpp"

namespace stoker::cli {
namespace {

// Turns a journal's records into dated lines.
class Transcript {
 public:
  Transcript(journal::RunFolder folder, double progress_seconds)
      : folder_(std::move(folder)), progress_seconds_(progress_seconds) {}

  void add(const Value& record) {
    const std::string& type = record["type"].text();
    time_ = record["time"].real();
    if (const std::optional<std::string> output = journal::output_in(record, folder_)) {
      add_output(record["process"].text(), *output);
    } else if (type == "progress") {
      add_progress(record);
    } else if (type == "start") {
      finish_lines();
      add_lines(fmt::format("stoker: attempt {} starts on {}", record["attempt"].count(),
                            record["host"].text()));
    } else if (type == "end") {
      finish_lines();
      const std::string reason = record["reason"].text_or("");
      add_lines(fmt::format("stoker: {} at step {}{}{}", record["state"].text(),
                            record["step"].count(), reason.empty() ? "" : ": ", reason));
    } else if (type == "checkpoint") {
      add_lines(fmt::format("stoker: saved step {}", record["step"].count()));
    } else if (type == "text") {
      add_lines(record["name"].text() + ": " + record["text"].text());
    } else if (const std::string text = journal::record_text(record); !text.empty()) {
      add_lines(text);
    }
    constexpr std::size_t piece_bytes = 65536;
    if (text_.size() >= piece_bytes) {
      flush();
    }
  }

  void finish_lines() {
    for (const auto& [process, line] : std::exchange(unfinished_, {})) {
      if (!line.empty()) {
        add_lines(fmt::format("[{}] {}", process, as_last_drawn(line)));
      }
    }
  }

  void flush() { print(std::exchange(text_, {})); }
  void set_progress_seconds(double seconds) { progress_seconds_ = seconds; }

 private:
  // A progress bar redraws its line after each carriage return.
  static std::string_view as_last_drawn(std::string_view line) {
    line = line.substr(0, line.find_last_not_of('\r') + 1);
    return line.substr(line.rfind('\r') + 1);
  }

  void add_output(const std::string& process, const std::string& output) {
    constexpr std::size_t longest_line = 65536;
    std::string& unfinished = unfinished_[process];
    std::vector<std::string> lines = split(unfinished + output, '\n');
    unfinished = lines.back().size() > longest_line ? "" : lines.back();
    lines.resize(lines.size() - (unfinished == lines.back() ? 1 : 0));
    for (const std::string& line : lines) {
      add_lines(fmt::format("[{}] {}", process, as_last_drawn(line)));
    }
  }

  void add_progress(const Value& record) {
    if (time_ - progress_time_ >= progress_seconds_ || record["step"] == record["total_steps"]) {
      progress_time_ = time_;
      add_lines(journal::progress_text(record));
    }
  }

  // Continuation lines are indented, so that none can pass for a record of its own.
  void add_lines(const std::string& text) {
    text_ += fmt::format("{} {}\n", os::local_time("%Y-%m-%d %H:%M:%S", time_),
                         join(split(printable(text), '\n'), "\n    "));
  }

  journal::RunFolder folder_;
  double progress_seconds_;
  double time_ = 0;
  double progress_time_ = 0;
  std::map<std::string, std::string> unfinished_;  // by process
  std::string text_;
};

// Training metrics make up nearly all of a long journal, and are not worth parsing.
bool is_worth_reading(std::string_view line) {
  return line.find(R"("type":"metrics")") == std::string_view::npos ||
         (line.find(R"("set":)") != std::string_view::npos &&
          line.find(R"("set":"train")") == std::string_view::npos);
}

}  // namespace

int logs_command(const Arguments& arguments) {
  constexpr double past_progress_seconds = 60;
  constexpr double live_progress_seconds = 5;
  constexpr double look_seconds = 0.1;
  const journal::RunFolder folder = journal::RunFolder::existing(arguments.target);
  journal::Reader reader(folder.events());
  Transcript transcript(folder, past_progress_seconds);
  for (bool goes_on = true; goes_on;) {
    // This is checked before reading, so that the last records are not missed.
    goes_on = arguments.follow && journal::read_published(folder).held;
    reader.read_up_to(UINT64_MAX);
    while (const std::optional<Value> record = reader.next_if(is_worth_reading)) {
      transcript.add(*record);
    }
    if (goes_on) {
      transcript.flush();
      transcript.set_progress_seconds(live_progress_seconds);
      wait_for_more_to_print(look_seconds);
    }
  }
  transcript.finish_lines();
  transcript.flush();
  warn_of_damaged_lines(reader.damaged_lines(), folder.events());
  return 0;
}

}  // namespace stoker::cli
