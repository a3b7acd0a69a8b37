#include "storage/sweep/folder.hpp"

#include <fcntl.h>
#include <fmt/core.h>

#include "foundation/base/json.hpp"
#include "foundation/base/text.hpp"
#include "storage/review/overview.hpp"

namespace stoker::sweep {

std::string Trial::name() const { return fmt::format("trial-{:03}", number); }

os::File Folder::lock() const {
  os::make_folders(path_);
  os::File file(path_ / ".sweep-lock", O_RDWR | O_CREAT);
  if (!file.try_lock()) {
    throw bad_input(fmt::format(
        "another sweep is running in {}; wait for it, or choose another folder", path_.string()));
  }
  return file;
}

std::vector<Trial> Folder::read_trials() const {
  const Value stored = parse_sealed_json(os::read_file(listing())).value_or(Value());
  if (stored.is_null()) {
    throw bad_input(
        fmt::format("{} is damaged; `stoker ls` and `stoker resume` still work on the trials",
                    listing().string()));
  }
  require_format(stored, sweep_format, listing());
  std::vector<Trial> trials;
  for (const Value& trial : stored["trials"].items()) {
    trials.push_back({trial["number"].count(), trial["values"]});
  }
  return trials;
}

void Folder::write_trials(const std::vector<Trial>& trials) const {
  Value listed = Value::list();
  for (const Trial& trial : trials) {
    listed.push(Value::table({{"number", trial.number}, {"values", trial.values}}));
  }
  os::replace_file(listing(),
                   to_sealed_json(Value::table({{"format", sweep_format}, {"trials", listed}}),
                                  JsonStyle::indented));
}

Value Folder::overview_of(const Trial& trial) const {
  if (journal::RunFolder(run_of(trial)).holds_run()) {
    return review::overview_of(run_of(trial));
  }
  // A trial that fails before its first step may have left only its log.
  constexpr std::string_view label = "stoker: error:";
  const std::string log = os::try_read_file(log_of(trial)).value_or("");
  const std::size_t last = log.rfind(label);
  return Value::table(
      {{"folder", run_of(trial).string()},
       {"state", last == std::string::npos ? "waiting" : "failed"},
       {"reason",
        last == std::string::npos ? Value() : Value(text_after(log.substr(last), label))}});
}

}  // namespace stoker::sweep
