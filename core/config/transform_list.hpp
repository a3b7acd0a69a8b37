// A set's transforms are written as a list, but kept as tables in that order, each under its
// plugin's name, so that an override can reach one: data.train.transforms.resize.size=128.
#pragma once

#include "config/node.hpp"

namespace stoker::config {

bool is_transform_list(const KeyPath& path);

// Turns a list into named tables, and ignores other nodes. A second `resize` is named resize_2.
void name_transforms(Node& list);

}  // namespace stoker::config
