#pragma once

#include <stoker/plugin.hpp>

#include "layout.hpp"

namespace mlp {

// Derives the network from the options and the training set. Throws if any set doesn't fit it.
Architecture fit_architecture(const stoker::Context& context);

}  // namespace mlp
