#pragma once

#include <string>

namespace stoker::os {

// Returns 32 hex digits that can't be guessed.
std::string random_token();

}  // namespace stoker::os
