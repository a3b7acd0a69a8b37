// The settings that a [sweep] table asks to be tried.
#pragma once

#include <string>
#include <vector>

#include "config/config.hpp"

namespace stoker::sweep {

using Point = std::vector<std::pair<config::KeyPath, config::Node>>;

// "model.lr=0.1,0.01" becomes a list under sweep.values, as users of Hydra expect.
std::vector<std::string> with_lists_as_axes(std::vector<std::string> overrides);

// Returns each point once, with a setting's repeats side by side. `settings` is the document,
// resolved for Purpose::sweep_only. A random draw depends only on sweep.seed, its number and its
// key, so a sweep can be widened.
std::vector<Point> points_of(const config::Node& document, const config::Config& settings);

// Returns the point's values by dotted key.
Value values_of(const Point& point);

// Returns text like "model.lr=0.1 seed=2".
std::string values_text(const Value& values);

}  // namespace stoker::sweep
