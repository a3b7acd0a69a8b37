// What /proc says about the machine's processes.
#pragma once

#include <sys/types.h>

#include <map>
#include <string>

namespace stoker::os {

struct ProcessEntry {
  pid_t parent = 0;
  std::string name;
  bool is_stopped = false;
  bool is_dead = false;  // its parent has yet to reap it
  int wait_status = 0;   // if it is dead
};

std::map<pid_t, ProcessEntry> process_table();

// Returns whether this is multiprocessing's or PyTorch's helper that removes named shared memory
// once its users have gone, and then exits.
bool cleans_up_after_others(pid_t pid);

// Removes the named shared memory that libraries leave when the process with this pid is killed.
void remove_shared_memory_of(pid_t pid);

}  // namespace stoker::os
