#pragma once

#include <concepts>

namespace stoker {

// Joins lambdas into one visitor for std::visit.
template <class... Visitors>
struct Overloaded : Visitors... {  // NOLINT(misc-multiple-inheritance)
  using Visitors::operator()...;
};
template <class... Visitors>
Overloaded(Visitors...) -> Overloaded<Visitors...>;

// A visitor lists the alternatives that it treats alike, so that a new one doesn't compile
// unhandled.
template <class T, class... Kinds>
concept OneOf = (std::same_as<T, Kinds> || ...);

}  // namespace stoker
