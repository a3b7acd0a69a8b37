// The entry point of host.so, which an interpreter loads.

#include <dlfcn.h>
#include <unistd.h>

#include "cli/roles/child.hpp"
#include "foundation/os/files.hpp"
#include "foundation/os/install.hpp"
#include "foundation/os/signals.hpp"
#include "host/plugin/interpreter.hpp"

int stoker_host_main(const char* role, uint32_t number, int32_t supervisor,
                     const stoker_interpreter* interpreter) {
  using namespace stoker;
  try {
    Dl_info self{};
    ::dladdr(reinterpret_cast<const void*>(&roles::run_child), &self);
    os::set_install_folder(os::Path(self.dli_fname).parent_path());
    os::ignore_write_signals();
    plugin::set_interpreter(*interpreter);
    roles::run_child(role, number, supervisor);
    return 0;
  } catch (const std::exception& thrown) {
    os::write_fully(STDERR_FILENO, std::string("stoker: error: ") + thrown.what() + "\n");
    return 2;
  }
}
