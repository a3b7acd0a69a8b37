#include "storage/sweep/settings.hpp"

#include <fmt/core.h>

#include "config/document.hpp"
#include "config/resolve.hpp"
#include "config/toml_writer.hpp"
#include "foundation/base/text.hpp"

namespace stoker::sweep {

config::Config resolve_sweep(config::Node document) {
  document.child("sweep", document.origin);
  return config::resolve(std::move(document), config::Purpose::sweep_only,
                         [](auto& /*plugins*/, const auto& /*path*/) {});
}

Settings Settings::read(const config::Node& document) {
  const config::Config config = resolve_sweep(document);
  const Value& parallel = config.value("sweep.parallel");
  return {config.value("name").text(),
          {config.value("sweep.metric").text_or(""), config.value("sweep.mode") == Value("max")},
          parallel.is(Value::Type::integer) ? std::optional(parallel.count()) : std::nullopt};
}

std::string Settings::toml() const {
  return fmt::format("name = {}\n\n[sweep]\nmetric = {}\nmode = \"{}\"\nparallel = {}\n",
                     config::toml_value(name), config::toml_value(goal.metric),
                     goal.higher_is_better ? "max" : "min",
                     config::toml_value(parallel ? Value(*parallel) : Value("auto")));
}

std::string renamed(const std::string& toml, const std::string& name, const std::string& group,
                    const std::string& trial) {
  std::string text = fmt::format("name = {}\n", config::toml_value(name));
  text += group.empty() ? "" : fmt::format("group = {}\n", config::toml_value(group));
  bool is_top = true;
  for (std::string& line : split(trim(toml), '\n')) {
    is_top = is_top && !line.starts_with('[');
    const bool is_mirror = line.starts_with("mirror = ") && line != R"(mirror = "")";
    if (is_top && is_mirror && !trial.empty()) {
      line.insert(line.size() - 1, (line[line.size() - 2] == '/' ? "" : "/") + trial);
    } else if (is_top &&
               (is_mirror || line.starts_with("name = ") || line.starts_with("group = "))) {
      continue;
    }
    text += line + "\n";
  }
  return text;
}

os::Path run_meant_by(const os::Path& path) {
  const Folder folder(path);
  if (!folder.holds_sweep()) {
    return path;
  }
  const Goal goal = Settings::read(config::load_document(folder.settings(), {})).goal;
  const Entry best = rank(folder, folder.read_trials(), goal).front();
  if (best.scores.empty()) {
    throw bad_input(
        fmt::format("no trial of the sweep {} has completed with a {}; name a trial's folder",
                    path.string(), goal.metric));
  }
  return folder.run_of(best.best_trial());
}

}  // namespace stoker::sweep
