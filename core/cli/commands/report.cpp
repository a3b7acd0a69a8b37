#include <fcntl.h>
#include <fmt/core.h>

#include "cli/commands/commands.hpp"
#include "foundation/base/text.hpp"
#include "foundation/base/units.hpp"
#include "foundation/base/version.hpp"
#include "foundation/os/clock.hpp"
#include "foundation/printing/output.hpp"
#include "storage/review/comparison.hpp"
#include "storage/review/overviews.hpp"
#include "tools/report/page.hpp"
#include "tools/report/run_data.hpp"

namespace stoker::cli {
namespace {

// An earlier report is replaced, since that is how a live run is followed.
void refuse_to_replace_other_file(const os::Path& out, bool may_replace) {
  if (!os::exists(out)) {
    return;
  }
  if (std::error_code ignored; !std::filesystem::is_regular_file(out, ignored)) {
    throw bad_input(fmt::format("--out {} is not a file; name one, as report.html", out.string()));
  }
  std::string start;
  os::File(out, O_RDONLY).read_more(start, report::page_start.size());
  if (!may_replace && !start.empty() && start != report::page_start) {
    throw bad_input(fmt::format("{} exists, and is no report; choose another name, or add --force",
                                out.string()));
  }
}

Value columns_of(const std::vector<Value>& overviews) {
  constexpr std::size_t most_results = 12;
  const review::Comparison comparison = review::compare(overviews);
  Value columns = Value::table();
  for (const auto& [key, values] : comparison.results.entries()) {
    if (columns.entries().size() < most_results &&
        (!key.starts_with("train/") || key == "train/loss")) {
      columns.set(key, values);
    }
  }
  for (const Value* part : {&comparison.settings, &comparison.origins}) {
    for (const auto& [key, values] : part->entries()) {
      columns.set(key, values);
    }
  }
  return columns;
}

Value commands_of(const Value& overview) {
  Value lines = Value::list();
  for (const Value& command : overview["commands"].items()) {
    std::vector<std::string> words;
    for (const Value& word : command["words"].items()) {
      words.push_back(shell_word(word.text_or("")));
    }
    const std::string commit = command["git_commit"].text_or("");
    const std::string code =
        commit.empty() ? ""
                       : fmt::format("  (commit {}{})", commit.substr(0, 12),
                                     command["git_dirty"] == Value(true) ? ", with changes" : "");
    lines.push(on_one_line(join(words, " ") + code));
  }
  return lines;
}

Value run_part(const Value& overview, const std::string& label, std::size_t most_bytes) {
  Value run = report::run_data_of(overview, most_bytes);
  for (const Value& note : run["notes"].items()) {
    warn(fmt::format("{}: {}", overview["folder"].text(), note.text()));
  }
  if (overview.has("problem") || overview["state"] == Value("failed")) {
    run.slot("notes").push(
        overview["problem"].text_or(overview["reason"].text_or("it has failed")));
  }
  run.set("label", label);
  run.set("folder", overview["folder"]);
  run.set("state", overview["state"]);
  run.set("commands", commands_of(overview));
  return run;
}

}  // namespace

int report_command(const Arguments& arguments) {
  constexpr std::size_t most_bytes = 4'200'000;  // leaves room for the rest of a 5 MB page
  const os::Path out = arguments.out.empty() ? "report.html" : arguments.out;
  report::require_charts();
  refuse_to_replace_other_file(out, arguments.force);
  const std::vector<Value> overviews = review::require_overviews(arguments.folders);
  const std::vector<std::string> labels = review::short_labels(overviews);
  const std::string title = overviews.size() == 1
                                ? overviews.front()["name"].text_or(labels.front())
                            : arguments.folders.size() == 1 ? arguments.folders.front()
                                                            : counted(overviews.size(), "run");
  Value data = Value::table({{"title", title},
                             {"stoker", version()},
                             {"made", os::local_time("%Y-%m-%d at %H:%M")},
                             {"columns", columns_of(overviews)}});
  for (std::size_t at = 0; at < overviews.size(); ++at) {
    data.slot("runs").push(run_part(overviews[at], labels[at], most_bytes / overviews.size()));
  }
  const std::string page = report::page_for(data);
  os::make_folders(std::filesystem::absolute(out).parent_path());
  os::replace_file(out, page);
  print(on_one_line(fmt::format("wrote {} ({}, {})", out.string(), counted(overviews.size(), "run"),
                                rough_size(page.size()))) +
        "\n");
  return 0;
}

}  // namespace stoker::cli
