// The parameters under the names that model.safetensors has for them.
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

// Throws unless the context's `weights` will do. Returns the layers that they leave as they are.
std::set<std::size_t> check_weights(const stoker::Context& context,
                                    const Architecture& architecture);

// Puts the context's `weights` in the place of the initial ones.
void start_from_weights(const stoker::Context& context, const Architecture& architecture,
                        Engine& engine);

}  // namespace mlp
