#pragma once

#include "foundation/os/files.hpp"
#include "supervisor/loop/process_plan.hpp"
#include "supervisor/nodes/node_messages.hpp"

namespace stoker::supervisor {

// The variables that a script's roots get: torchrun's, and those that load the agent and Python's
// side of it into every process below them.
class ScriptEnvironment {
 public:
  using Variables = std::vector<std::pair<std::string, std::string>>;

  // Python's side gets `settings`, with more that are added here.
  ScriptEnvironment(const ProcessPlan& plan, const command::Start& start, int board_fd,
                    Value settings);

  Variables of_root(std::size_t local_rank) const;

 private:
  void add_torchruns(const command::Start& start);
  void add_threads();
  void prepend(const char* name, const std::string& value);
  void add_unless_set(const char* name, const std::string& value);

  const ProcessPlan* plan_;
  int board_fd_;
  os::Fd secrets_;  // a checkpoint holds marks in their place
  os::Fd install_folder_;
  Variables shared_;
};

}  // namespace stoker::supervisor
