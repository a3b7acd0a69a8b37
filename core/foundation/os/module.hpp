#pragma once

#include <string>

namespace stoker::os {

// A symbol of NAME.so in this install's lib/stoker, which stays loaded. `needs` is what a build
// without that module lacked. Throws if it can't be loaded.
const void* load_module(const std::string& name, const char* symbol, const std::string& needs);

}  // namespace stoker::os
