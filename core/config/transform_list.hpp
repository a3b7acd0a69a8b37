// A set's transforms are written as a list, but kept as tables in that order, each under its
// plugin's name, so that an override can reach one: data.train.transforms.resize.size=128.
#pragma once

#include "config/node.hpp"

namespace stoker::config {

bool is_transform_list(const KeyPath& path);

// Leaves anything but a list as it is. A plugin's second use is named like resize_2.
void name_transforms(Node& list);

}  // namespace stoker::config
