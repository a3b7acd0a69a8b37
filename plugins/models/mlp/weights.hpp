// Maps the parameters to their names in model.safetensors.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "engine.hpp"

namespace mlp {

struct NamedWeights {
  std::string name;
  stoker::Shape shape;
  std::size_t first;  // in the flat array
  std::size_t layer;
};

std::vector<NamedWeights> named_weights(const Architecture& architecture);

// Throws if the context's `weights` can't be used, and says which layers won't be loaded.
void check_weights(const stoker::Context& context, const Architecture& architecture);

// Replaces the initial weights with the context's `weights`.
void start_from_weights(const stoker::Context& context, const Architecture& architecture,
                        Engine& engine);

}  // namespace mlp
