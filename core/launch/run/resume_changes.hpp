// What a resume does about the settings that it changes.
#pragma once

#include <string>
#include <vector>

#include "launch/preflight/preflight.hpp"
#include "storage/checkpoint/store.hpp"

namespace stoker::launch {

// Protects the checkpoints that the earlier settings kept and the new settings would remove.
// Returns messages that list the changed settings and those checkpoints.
std::vector<std::string> apply_changed_settings(const Value& earlier, const Prepared& prepared,
                                                const checkpoint::Store& store);

}  // namespace stoker::launch
