#pragma once

#include <string>

namespace stoker::os {

// Loads lib/stoker/NAME.so for good, and returns one of its symbols. Throws if that fails. If the
// module is missing, the error says that Stoker was built without `needs`.
const void* load_module(const std::string& name, const char* symbol, const std::string& needs);

}  // namespace stoker::os
