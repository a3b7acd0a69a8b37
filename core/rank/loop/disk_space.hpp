#pragma once

#include "config/settings.hpp"
#include "storage/checkpoint/store.hpp"

namespace stoker::loop {

// Throws if the disk has no room for one checkpoint of `bytes`. Returns a warning if the
// checkpoints that the run keeps would nearly fill it, or else "". `total_steps` is 0 if unknown.
std::string check_disk_space(const checkpoint::Store& store, std::uint64_t bytes,
                             const config::CheckpointSettings& settings, std::uint64_t total_steps);

}  // namespace stoker::loop
