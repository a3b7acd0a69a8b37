// What `run` and `resume` share: checking the config, meeting the other nodes, and starting.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "config/node.hpp"
#include "foundation/os/files.hpp"
#include "supervisor/loop/supervisor.hpp"

namespace stoker::launch {

struct TrainingRequest {
  os::Path config;
  std::vector<std::string> overrides;
  std::optional<os::Path> folder;  // by default a new one under runs/
  bool may_continue = false;
  bool debug = false;
  std::string debugger{};            // the start of a shell command
  std::vector<std::string> words{};  // the command line, for run.json
  bool data_moved = false;
  // train() fills this in. If it is given, it replaces the file and the overrides. `config` then
  // only says where to ask git.
  std::optional<config::Node> document{};
};

int train(TrainingRequest request, supervisor::Context& context);

}  // namespace stoker::launch
