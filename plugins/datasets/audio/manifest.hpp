// What a manifest says of its clips.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "common/index.hpp"
#include "tables/labels.hpp"

namespace datasets {

struct ManifestRules {
  // The keys of an entry; each is empty unless the user has named it.
  std::string audio{};
  std::string label{};
  std::string text{};
  LabelRules labels{};
  std::string unit = "auto";  // of start, stop and end: or "seconds", or "samples"
};

// Each is negative if the manifest doesn't say.
struct Timing {
  double start = -1;
  double stop = -1;
  double seconds = -1;
};

struct Manifest {
  TextList paths;  // as written
  std::vector<Timing> timings;
  bool counts_samples = false;  // in start and stop, and not seconds
  TextList texts;               // none, or one for each clip
  std::optional<LabelSet> labels;
};

Manifest read_manifest(std::string_view text, const ManifestRules& rules,
                       const std::function<void()>& progress);

// Backwards, so that $data_root comes before $data.
using Placeholders = std::map<std::string, std::string, std::greater<>>;

// With SpeechBrain's $name and {name} replaced.
std::string replace_placeholders(std::string path, const Placeholders& values);

}  // namespace datasets
