#pragma once

#include <string>
#include <vector>

#include "config/node.hpp"

namespace stoker::config {

// Merges a file over the files that it extends, and then applies the KEY=VALUE overrides. Only the
// syntax is checked.
Node load_document(const os::Path& file, const std::vector<std::string>& overrides);

// Applies KEY=VALUE overrides as one layer, so that their order matters only where a key comes
// twice.
void apply_overrides(Node& root, const std::vector<std::string>& overrides, int layer_number);

// Merges `values` into `root`, as a layer above all others.
void overlay(Node& root, const std::vector<std::pair<KeyPath, Node>>& values);

}  // namespace stoker::config
