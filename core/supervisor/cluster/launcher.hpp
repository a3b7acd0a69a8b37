// What a launcher such as srun, mpirun or torchrun says about the copies of Stoker that it started.
#pragma once

#include <string>
#include <string_view>

namespace stoker::cluster {

// Each copy is a node with its own supervisor, even if several copies share a machine.
struct Launcher {
  unsigned node = 0;
  unsigned nodes = 1;
  bool is_on_one_host = true;
  std::string id{};  // the same for all copies, and usable in a file name; may be empty

  // Throws if the launcher's environment variables are invalid.
  static Launcher from_environment();
};

// torchrun starts a copy for each GPU. This narrows CUDA_VISIBLE_DEVICES and STOKER_CPUS to this
// copy's share, so it must be called before there are threads.
void take_share_of_machine();

// Whether this environment variable describes the launch or the job that we run in, and so would
// mislead a job that we submit.
bool describes_this_launch(std::string_view name);

}  // namespace stoker::cluster
