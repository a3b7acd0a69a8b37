#pragma once

#include <string>

#include "foundation/base/secrets.hpp"

namespace stoker::config {

// Masks the known secrets in a git diff, those that their form or their name gives away, and
// private keys.
std::string masked_diff(std::string diff, const Secrets& secrets);

}  // namespace stoker::config
