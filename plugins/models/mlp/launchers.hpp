#pragma once

#include <stoker/plugin.hpp>

#include "launcher.hpp"

namespace mlp {

// Throws, saying why, if there is no launcher for this type of device.
void require_launcher(DLDeviceType type);

std::unique_ptr<Launcher> open_launcher(const stoker::Device& device);

}  // namespace mlp
