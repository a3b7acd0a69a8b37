#include "config/unknown_keys.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "foundation/base/text.hpp"

namespace stoker::config {
namespace {

std::vector<std::string> keys_of(const Table& table) {
  std::vector<std::string> keys = table.section.tables;
  for (const Option& option : table.section.options) {
    keys.push_back(option.name);
  }
  if (table.path.empty()) {
    keys.insert(keys.end(), {"extends", "vars"});
  }
  return keys;
}

bool declares(const Table& table, const std::string& key) {
  return std::ranges::count(keys_of(table), key) > 0;
}

std::string where(const Table& table) {
  return table.path.empty() ? "at the top of the file, above any table"
                            : fmt::format("in [{}]", dotted(table.path));
}

std::string suggestion(const std::string& key, const Table& own, const std::vector<Table>& tables) {
  const auto meant = [](const Table& table, const std::string& name) {
    return fmt::format("did you mean {}?", dotted(appended(table.path, name)));
  };
  const auto moved = [&](const Table& table, const std::string& name) {
    return fmt::format("it belongs {}: {}", where(table), meant(table, name));
  };
  const auto home = std::find_if(tables.begin(), tables.end(),
                                 [&](const Table& table) { return declares(table, key); });
  if (home != tables.end()) {
    return moved(*home, key);
  }
  if (const auto alike = closest(key, keys_of(own))) {
    return meant(own, *alike);
  }
  std::string advice =
      own.section.has_named_tables && own.section.options.empty()
          ? fmt::format("write a table, [{}]", dotted(appended(own.path, key)))
          : fmt::format("the keys {} are {}", where(own), join(keys_of(own), ", "));
  // A similar key in another table is often a coincidence, as with `path` and `plugin_path`.
  for (const Table& table : tables) {
    if (const auto alike = closest(key, keys_of(table))) {
      return fmt::format("{}; or {}", advice, meant(table, *alike));
    }
  }
  return advice;
}

}  // namespace

void report_unknown_keys(const Node& root, const std::vector<Table>& tables, Problems& problems) {
  for (const Table& table : tables) {
    for (const Node& node : root.find(table.path)->children) {
      if (!table.complete || declares(table, node.key) ||
          (table.section.has_named_tables && node.is_table())) {
        continue;
      }
      if (table.section.has_named_tables && node.type == Value::Type::boolean &&
          !closest(node.key, keys_of(table))) {
        problems.add(
            node.origin.place,
            fmt::format("{} must be a table; false removes one, but only if a lower layer has it",
                        dotted(appended(table.path, node.key))));
        continue;
      }
      problems.add(node.origin.place,
                   fmt::format("unknown key {}; {}", dotted(appended(table.path, node.key)),
                               suggestion(node.key, table, tables)));
    }
  }
}

}  // namespace stoker::config
