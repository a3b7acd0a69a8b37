#pragma once

#include <stoker/plugin.hpp>

#include "launcher.hpp"

namespace mlp {

// Throws, saying why, unless there is a launcher for it.
void require_launcher(DLDeviceType type);

std::unique_ptr<Launcher> open_launcher(const stoker::Device& device);

}  // namespace mlp
