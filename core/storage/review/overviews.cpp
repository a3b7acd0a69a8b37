#include "storage/review/overviews.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "foundation/base/failure.hpp"
#include "foundation/printing/output.hpp"
#include "storage/review/overview.hpp"

namespace stoker::review {

std::vector<Value> read_overviews(const std::vector<std::string>& folders) {
  std::vector<Value> overviews;
  std::set<os::Path> seen;
  for (const os::Path& folder : review::find_runs(folders)) {
    if (!seen.insert(std::filesystem::absolute(folder).lexically_normal()).second) {
      continue;
    }
    const Value& overview = overviews.emplace_back(review::overview_of(folder));
    if (overview.has("problem")) {
      warn(fmt::format("{} is {}: {}", folder.string(), overview["state"].text(),
                       overview["problem"].text()));
    }
  }
  return overviews;
}

std::vector<Value> require_overviews(const std::vector<std::string>& folders) {
  for (const std::string& folder : folders) {
    if (review::find_runs({folder}).empty()) {
      throw bad_input(
          fmt::format("{} holds no run; give folders that `stoker run` or `stoker sweep` made, "
                      "as `stoker ls` lists them",
                      folder));
    }
  }
  return read_overviews(folders);
}

std::vector<std::string> short_labels(const std::vector<Value>& overviews) {
  std::vector<std::string> labels;
  labels.reserve(overviews.size());
  for (const Value& overview : overviews) {
    labels.push_back(overview["folder"].text());
  }
  while (!labels.empty() && labels.front().find('/') != std::string::npos) {
    const std::string parent = labels.front().substr(0, labels.front().find('/') + 1);
    if (!std::ranges::all_of(labels, [&](auto& label) { return label.starts_with(parent); })) {
      break;
    }
    for (std::string& label : labels) {
      label.erase(0, parent.size());
    }
  }
  return labels;
}

}  // namespace stoker::review
