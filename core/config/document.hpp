#pragma once

#include <string>
#include <vector>

#include "config/node.hpp"

namespace stoker::config {

// A file on top of those that it extends, and the KEY=VALUE overrides on top of that.
// Nothing is checked yet but the syntax.
Node load_document(const os::Path& file, const std::vector<std::string>& overrides);

// One more layer, above all others.
void overlay(Node& root, const std::vector<std::pair<KeyPath, Node>>& values);

}  // namespace stoker::config
