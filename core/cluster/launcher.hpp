// What the program that started us, as srun or mpirun, says about the other copies.
#pragma once

#include <string>

namespace stoker::cluster {

// Each copy is a node, with a supervisor of its own, wherever it runs.
struct Launcher {
  unsigned node = 0;
  unsigned nodes = 1;
  bool is_on_one_host = true;
  std::string id{};  // the same for all copies, and fit for a file's name; may be empty

  // Throws if its variables make no sense.
  static Launcher from_environment();
};

}  // namespace stoker::cluster
