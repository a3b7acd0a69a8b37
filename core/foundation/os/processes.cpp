#include "foundation/os/processes.hpp"

#include <fmt/core.h>
#include <sys/mman.h>
#include <unistd.h>

#include "foundation/base/text.hpp"
#include "foundation/os/files.hpp"

namespace stoker::os {

std::map<pid_t, ProcessEntry> process_table() {
  // The line is "PID (NAME) STATE PARENT ...", and these are the places after the name.
  enum Field : std::size_t { state = 1, parent = 2, threads = 18, wait_status = 50 };
  std::map<pid_t, ProcessEntry> table;
  for (const std::string& name : names_in("/proc")) {
    const auto pid = parse_count(name);
    const std::string line = pid ? try_read_file("/proc/" + name + "/stat").value_or("") : "";
    const std::size_t name_end = line.rfind(')');
    const std::vector<std::string> words = split(trim(line).substr(name_end + 1), ' ');
    const auto number = [&](Field at) {
      return at < words.size() ? static_cast<int>(parse_count(words[at]).value_or(0)) : 0;
    };
    if (words.size() > parent) {
      const std::size_t name_start = line.find('(') + 1;
      // A process whose main thread has exited lives on in its other threads.
      table[static_cast<pid_t>(*pid)] = {
          number(parent), line.substr(name_start, name_end - name_start), words[state] == "T",
          words[state] == "Z" && number(threads) <= 1, number(wait_status)};
    }
  }
  return table;
}

bool cleans_up_after_others(pid_t pid) {
  const Path folder = fmt::format("/proc/{}", pid);
  const std::string status = try_read_file(folder / "status").value_or("");
  // Reading the command line of a process that is stuck in the kernel may block.
  if (text_after(status, "State:").find_first_of("RS") != 0) {
    return false;
  }
  return text_after(status, "Name:") == "torch_shm_manag" ||
         try_read_file(folder / "cmdline").value_or("").find(".resource_tracker import main") !=
             std::string::npos;
}

void remove_shared_memory_of(pid_t pid) {
  // LLVM's and Intel's OpenMP, as in conda's PyTorch, remove this file only on an orderly exit.
  ::shm_unlink(fmt::format("/__KMP_REGISTERED_LIB_{}_{}", pid, ::getuid()).c_str());
}

}  // namespace stoker::os
