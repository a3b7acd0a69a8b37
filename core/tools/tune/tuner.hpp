#pragma once

#include <string>
#include <vector>

#include "foundation/os/files.hpp"
#include "supervisor/loop/context.hpp"

namespace stoker::tune {

struct Request {
  os::Path config;
  std::vector<std::string> overrides;
  os::Path out;
  bool tries_mixed_precision = false;
};

// Tries one setting after another, each on top of those that have helped. Prints what each has
// gained, and writes a config with those.
void tune(const Request& request, supervisor::Context& context);

}  // namespace stoker::tune
