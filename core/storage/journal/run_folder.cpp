#include "storage/journal/run_folder.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include "foundation/base/json.hpp"
#include "foundation/os/clock.hpp"

namespace stoker::journal {

bool is_sweep(const os::Path& path) {
  return os::exists(path / "sweep.json") && os::exists(path / "sweep.toml");
}

RunFolder RunFolder::existing(const os::Path& path) {
  RunFolder folder(path);
  if (!folder.holds_run() && is_sweep(path)) {
    throw bad_input(fmt::format("{} is a sweep; name one of its trials, as {}", path.string(),
                                (path / "trial-001").string()));
  }
  if (!folder.holds_run()) {
    throw bad_input(
        fmt::format("{} {}; give a folder that `stoker run` made, such as one under runs/",
                    path.string(), os::exists(path) ? "holds no run" : "does not exist"));
  }
  folder.read_summary();
  return folder;
}

bool RunFolder::holds_run() const {
  if (os::exists(lock()) && os::exists(events())) {
    return true;
  }
  // Other tools write a run.json too.
  const Value read = parse_json(os::try_read_file(summary()).value_or("")).value_or(Value());
  return read["versions"].has("stoker");
}

std::optional<os::Path> RunFolder::file_in_the_way() const {
  for (const os::Path& ours :
       {config(), summary(), events(), prepared(), code(), diff(), recipe(), checkpoints()}) {
    if (os::exists(ours) && !holds_run()) {
      return ours;
    }
  }
  return std::nullopt;
}

Value RunFolder::read_summary() const {
  Value read =
      os::exists(summary()) ? parse_json(os::read_file(summary())).value_or(Value()) : Value();
  require_format(read, run_format, path_);
  return read.has("format") ? read : Value();
}

void RunFolder::write_summary(const Value& summary) const {
  os::replace_file(this->summary(), to_json(summary, JsonStyle::indented) + "\n");
}

Value RunFolder::read_prepared() const {
  if (!os::exists(prepared())) {
    return {};
  }
  Value results = parse_json(os::read_file(prepared())).value_or(Value());
  const auto is_text = [](const auto& entry) { return entry.value.is(Value::Type::text); };
  if (!results.is(Value::Type::table) || !std::ranges::all_of(results.entries(), is_text)) {
    throw bad_input(
        fmt::format("{} is damaged; remove it, and the run takes what its plugins prepare now",
                    prepared().string()));
  }
  return results;
}

void RunFolder::write_prepared(const Value& results) const {
  if (results.entries().empty()) {
    os::remove_tree(prepared());
  } else {
    os::replace_file(prepared(), to_json(results, JsonStyle::indented) + "\n");
  }
}

RunLock::RunLock(const RunFolder& folder) : file_(folder.lock(), O_RDWR | O_CREAT) {
  // The processes of a run that has just been killed take a moment to go.
  const double deadline = os::steady_seconds() + 1;
  while (!file_.try_lock()) {
    if (os::steady_seconds() > deadline) {
      throw bad_input(in_use_text(folder));
    }
    os::sleep_seconds(0.01);
  }
}

void RunLock::publish(const Value& status) const {
  // The file is overwritten in place, since a rename would leave the lock on the old file.
  const std::string line = to_sealed_json(status) + "\n";
  ::lseek(fd().get(), 0, SEEK_SET);
  file_.write(line);
  file_.truncate(line.size());
}

Published read_published(const RunFolder& folder) {
  Published published;
  if (!os::exists(folder.lock())) {
    return published;
  }
  published.held = os::File(folder.lock(), O_RDONLY).is_locked();
  // A read that overlaps a write fails the checksum, and is repeated.
  for (int tries = published.held ? 50 : 1; tries > 0; --tries) {
    const std::string text = os::read_file(folder.lock());
    if (text.empty()) {
      break;
    }
    if (auto status = parse_sealed_json(std::string_view(text).substr(0, text.find('\n')))) {
      published.status = std::move(*status);
      break;
    }
    os::sleep_seconds(0.002);
  }
  return published;
}

std::string in_use_text(const RunFolder& folder) {
  const Value status = read_published(folder).status;
  const std::string holder =
      status.has("pid")
          ? fmt::format(" (pid {} on {})", status["pid"].count(), status["host"].text())
          : "";
  return fmt::format("{} is in use by a live run{}; stop that one first, or choose another folder",
                     folder.path().string(), holder);
}

}  // namespace stoker::journal
