#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <deque>
#include <numeric>

#include "cli/commands/commands.hpp"
#include "foundation/base/text.hpp"
#include "foundation/os/draft.hpp"
#include "foundation/printing/output.hpp"
#include "foundation/printing/table.hpp"
#include "launch/preflight/probe_session.hpp"
#include "launch/run/checkpoint_run.hpp"
#include "storage/outputs/cells.hpp"
#include "storage/outputs/npy.hpp"

namespace stoker::cli {
namespace {

os::Path with_suffix(os::Path file, const std::string& suffix) {
  return file.replace_extension().concat(suffix + ".npy");
}

std::vector<std::string> companions_of(const os::Path& out) {
  std::vector<std::string> found;
  for (const std::string& name : os::names_in(std::filesystem::absolute(out).parent_path())) {
    if (out.extension() == ".npy" && name != out.filename() &&
        name.starts_with(out.stem().string() + ".") && name.ends_with(".npy")) {
      found.push_back(out.parent_path() / name);
    }
  }
  return found;
}

// This runs before predicting, since a refusal afterwards would lose the work.
void check_destination(const os::Path& out, bool may_replace) {
  if (out.extension() != ".csv" && out.extension() != ".npy") {
    throw bad_input(
        fmt::format("--out {} must end in .csv or .npy; without it, CSV is printed", out.string()));
  }
  if (os::exists(out) && !may_replace) {
    throw bad_input(fmt::format("{} exists; choose another name, or add --force", out.string()));
  }
  if (const std::vector<std::string> others = companions_of(out); !others.empty() && !may_replace) {
    throw bad_input(fmt::format(
        "{} exists, and further outputs get names like it; choose another name, or add --force",
        others.front()));
  }
  os::make_folders(std::filesystem::absolute(out).parent_path());
}

// Narrow outputs come first, so that they can be read beside a thousand scores.
std::vector<std::size_t> csv_order(const outputs::Predictions& predictions) {
  std::vector<std::size_t> order(predictions.names().size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](std::size_t output) {
    return predictions.names()[output] == "name"
               ? 0
               : 1 + static_cast<int>(element_count(predictions.cell(0, output).shape) > 1);
  });
  return order;
}

void write_csv(const outputs::Predictions& predictions, const outputs::Sink& sink) {
  const std::vector<std::size_t> order = csv_order(predictions);
  std::vector<bool> is_spread(order.size());  // the output has a column for each number
  Row header{"index"};
  for (const std::size_t output : order) {
    const std::string& name = predictions.names()[output];
    is_spread[output] = predictions.has_one_shape(output);
    const std::size_t columns =
        is_spread[output] ? element_count(predictions.cell(0, output).shape) : 1;
    for (std::size_t column = 0; column < columns; ++column) {
      header.emplace_back(columns == 1 && name != "index" ? name
                                                          : fmt::format("{}_{}", name, column));
    }
  }
  sink(as_csv({header}));
  for (std::size_t row = 0; row < predictions.size(); ++row) {
    std::string line = std::to_string(predictions.index(row));
    for (const std::size_t output : order) {
      if (const outputs::Cell cell = predictions.cell(row, output);
          cell.dtype && is_spread[output]) {
        append_numbers(line, cell);
      } else {
        line += "," + csv_cell(cell_text(cell));
      }
    }
    sink(line + "\n");
  }
}

using Writing = std::function<void(const outputs::Sink&)>;

void write_buffered(const Writing& write, const outputs::Sink& sink, supervisor::Context& context) {
  constexpr std::size_t buffer_bytes = 1U << 18U;
  launch::EarlySignals signals(context);
  std::string buffer;
  write([&](std::string_view bytes) {
    buffer += bytes;
    if (buffer.size() >= buffer_bytes) {
      signals.check_signals();
      sink(buffer);
      buffer.clear();
    }
  });
  sink(buffer);
}

// Returns the names of the files that it has written.
std::vector<std::string> write_files(const outputs::Predictions& predictions, const os::Path& out,
                                     supervisor::Context& context) {
  std::deque<os::Draft> drafts;
  const auto draft = [&](const os::Path& path, const Writing& write) {
    const os::Draft& file = drafts.emplace_back(path);
    write_buffered(
        write, [&](std::string_view bytes) { file.write(bytes); }, context);
  };
  if (out.extension() == ".csv") {
    draft(out, [&](const outputs::Sink& sink) { write_csv(predictions, sink); });
  } else {
    for (const outputs::NpyFile& file : outputs::npy_files(predictions)) {
      draft(with_suffix(out, file.suffix), file.write);
    }
    // An earlier prediction's index and shapes files would be mistaken for this one's.
    for (const char* suffix : {".index", ".shapes"}) {
      std::error_code ignored;
      std::filesystem::remove(with_suffix(out, suffix), ignored);
    }
  }
  std::vector<std::string> names;
  names.reserve(drafts.size());
  for (os::Draft& file : drafts) {
    names.push_back(file.commit());
  }
  for (const std::string& other : companions_of(out)) {
    if (std::ranges::count(names, other) == 0) {
      context.console.show(
          ipc::log_record("warning", other + " is not of this prediction, and is left as it was"));
    }
  }
  return names;
}

}  // namespace

int predict_command(const Arguments& arguments, supervisor::Context& context) {
  const os::Path out = arguments.out;
  if (!out.empty()) {
    check_destination(out, arguments.force);
  }
  launch::CheckpointRun command(
      {arguments.target, arguments.checkpoint, arguments.sets, arguments.overrides},
      STOKER_TASK_PREDICT, context);
  std::vector<os::File> spools;
  std::vector<std::string> paths;
  while (spools.size() < command.ranks()) {
    spools.push_back(os::make_nameless_file(out.empty()
                                                ? std::filesystem::temp_directory_path()
                                                : std::filesystem::absolute(out).parent_path()));
    paths.push_back(fmt::format("/proc/{}/fd/{}", ::getpid(), spools.back().fd().get()));
  }
  const supervisor::RunEnd run_end = command.run(paths);
  if (run_end.outcome.state != supervisor::Outcome::State::completed) {
    return run_end.exit_status();
  }
  outputs::Predictions predictions(spools);
  if (command.has_shards_of_its_own()) {
    predictions.renumber();
  }
  if (predictions.names().empty()) {
    context.console.show(
        ipc::log_record("info", "the model gave no outputs, so there is nothing to write"));
  } else if (out.empty()) {
    context.console.finish();
    write_buffered([&](const outputs::Sink& sink) { write_csv(predictions, sink); }, print,
                   context);
  } else {
    const std::string files = join(write_files(predictions, out, context), ", ");
    context.console.finish();
    print(on_one_line(fmt::format("wrote {} to {}", counted(predictions.size(), "row"), files)) +
          "\n");
  }
  return 0;
}

}  // namespace stoker::cli
