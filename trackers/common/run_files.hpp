// Reads the files in a run's folder. docs/formats.md describes them.
#pragma once

#include "common/json.hpp"
#include "common/text.hpp"

namespace trackers {

// Returns an empty object if the file is missing or damaged.
inline Json json_file(const stoker::TrackedRun& run, const std::string& name) {
  Json parsed = Json::parse(contents_of(run.folder() + "/" + name), nullptr, false);
  return parsed.is_object() ? parsed : Json::object();
}

// Returns the last of run.json's `commands`.
inline Json latest_start(const stoker::TrackedRun& run) {
  const Json commands = json_file(run, "run.json").value("commands", Json::array());
  return commands.empty() ? Json::object() : commands.back();
}

}  // namespace trackers
