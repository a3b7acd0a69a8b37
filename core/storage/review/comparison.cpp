#include "storage/review/comparison.hpp"

#include <algorithm>
#include <functional>

namespace stoker::review {
namespace {

Value origins_of(const Value& overview) {
  const Value& versions = overview["versions"];
  Value origins = Value::table({{"git_commit", overview["git_commit"]},
                                {"git_dirty", overview["git_dirty"]},
                                {"stoker", versions["stoker"]}});
  for (const auto& [set, described] : overview["data"].entries()) {
    origins.set("fingerprint of " + set, described["fingerprint"]);
  }
  for (const auto& [name, plugin] : versions["plugins"].entries()) {
    origins.set("plugin " + name, plugin["version"]);
  }
  for (const char* kind : {"libraries", "python", "gpu"}) {
    for (const auto& [name, version] : versions[kind].entries()) {
      origins.set(name, version);
    }
  }
  return origins;
}

Value settings_of(const Value& overview) {
  Value settings = Value::table();
  for (const auto& [key, value] : overview["settings"].entries()) {
    // The name and group are left out, since the folder already tells the runs apart.
    if (key != "name" && key != "group") {
      settings.set(key, value);
    }
  }
  return settings;
}

Value results_of(const Value& overview) {
  Value results = Value::table({{"state", overview["state"]}, {"step", overview["step"]}});
  if (const Value& best = overview["best"]; !best.is_null()) {
    results.set("best " + best["metric"].text(), best["value"]);
  }
  for (const auto& [name, value] : overview["metrics"].entries()) {
    if (!name.ends_with("/samples")) {
      results.set(name, value);
    }
  }
  return results;
}

Value side_by_side(const std::vector<Value>& overviews, Value (*part_of)(const Value&)) {
  std::vector<Value> parts;
  Value rows = Value::table();
  for (const Value& overview : overviews) {
    for (const auto& entry : parts.emplace_back(part_of(overview)).entries()) {
      rows.slot(entry.key);
    }
  }
  for (std::size_t row = 0; row < rows.entries().size(); ++row) {
    const std::string key = rows.entries()[row].key;
    Value& values = rows.slot(key);
    for (const Value& part : parts) {
      values.push(part[key]);
    }
  }
  return rows;
}

// Keeps the rows that differ. Nulls count only with `counts_absence`, and never for a damaged run.
Value differing(const Value& rows, const std::vector<Value>& overviews, bool counts_absence) {
  Value kept = Value::table();
  for (const auto& [key, values] : rows.entries()) {
    std::vector<Value> known;
    for (std::size_t run = 0; run < overviews.size(); ++run) {
      const Value& value = values.items()[run];
      if (!value.is_null() || (counts_absence && !overviews[run]["settings"].entries().empty())) {
        known.push_back(value);
      }
    }
    if (std::ranges::adjacent_find(known, std::not_equal_to()) != known.end()) {
      kept.set(key, values);
    }
  }
  return kept;
}

}  // namespace

Comparison compare(const std::vector<Value>& overviews) {
  return {differing(side_by_side(overviews, settings_of), overviews, true),
          differing(side_by_side(overviews, origins_of), overviews, false),
          side_by_side(overviews, results_of)};
}

}  // namespace stoker::review
