#pragma once

#include <stoker/plugin.hpp>

#include "layout.hpp"

namespace mlp {

// The network that the options and the training set call for. Throws if any set doesn't fit it.
Architecture fit_architecture(const stoker::Context& context);

}  // namespace mlp
