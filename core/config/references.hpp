#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "config/node.hpp"

namespace stoker::config {

// Expands ${other.key}, ${VARIABLE} and ${NAME:-fallback} in strings; "$${" is a plain "${".
// A string that is one reference takes that value's type. One that begins with a reference takes
// its base too, since that is where the path was written. The clock's are known only once the
// data is open, so they stay as they are, for a Python target.
class References {
 public:
  References(const Node& root, Problems& problems) : root_(&root), problems_(&problems) {}

  // Nothing, after adding to the problems, if a reference leads nowhere.
  // Throws if they expand beyond the limits.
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
  // These count all that has been expanded.
  std::size_t references_ = 0;
  std::size_t values_ = 0;
  std::size_t bytes_ = 0;
  std::size_t misses_ = 0;
};

// "${clock.total_steps}" and the like.
bool is_clock_reference(std::string_view text);

// The text that expands to `text`.
std::string escape_references(std::string_view text);

}  // namespace stoker::config
