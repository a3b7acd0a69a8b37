#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "config/node.hpp"

namespace stoker::config {

// Expands ${other.key}, ${VARIABLE} and ${NAME:-fallback} in strings. "$${" is a literal "${". A
// string that is a single reference takes the target's type. A string that begins with a reference
// takes the target's base folder, where the path was written. ${clock.*} references are left for
// Python targets, since their values are known only once the data is open.
class References {
 public:
  References(const Node& root, Problems& problems) : root_(&root), problems_(&problems) {}

  // Adds a problem and returns nothing if a reference can't be resolved. Throws if the expansion
  // exceeds the limits.
  std::optional<Node> expand(Node node);

  bool was_used(const KeyPath& path) const { return used_.contains(dotted(path)); }

 private:
  bool expand_in_place(Node& node, std::size_t depth);
  std::optional<Node> expand_text(const Node& node, std::size_t depth);
  std::optional<Node> look_up(const std::string& reference, const Node& from, std::size_t depth);
  std::string missing_text(const std::string& name);
  void count(const Node& node, std::size_t depth);

  const Node* root_;
  Problems* problems_;
  std::vector<std::string> open_;
  std::set<std::string> used_;
  // These are totals over all calls of expand().
  std::size_t references_ = 0;
  std::size_t values_ = 0;
  std::size_t bytes_ = 0;
  std::size_t misses_ = 0;
};

// Returns whether `text` is a reference such as "${clock.total_steps}".
bool is_clock_reference(std::string_view text);

// Returns the text that expands to `text`.
std::string escape_references(std::string_view text);

}  // namespace stoker::config
