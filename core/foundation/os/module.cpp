#include "foundation/os/module.hpp"

#include <dlfcn.h>

#include "foundation/os/files.hpp"
#include "foundation/os/install.hpp"

namespace stoker::os {

const void* load_module(const std::string& name, const char* symbol, const std::string& needs) {
  const std::string path = installed_path(name + ".so");
  if (!os::exists(path)) {
    throw bad_input("this Stoker was built without " + needs);
  }
  void* library = ::dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  const void* found = library != nullptr ? ::dlsym(library, symbol) : nullptr;
  if (found == nullptr) {
    throw bad_input(::dlerror());
  }
  return found;
}

}  // namespace stoker::os
