#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "common/index.hpp"
#include "tables/labels.hpp"

namespace datasets {

struct ManifestRules {
  // These name the keys of an entry. Each is empty unless the user has set it.
  std::string audio{};
  std::string label{};
  std::string text{};
  LabelRules labels{};
  std::string unit = "auto";  // or "seconds" or "samples"; applies to start, stop and end
};

// A member is negative if the manifest doesn't state it.
struct Timing {
  double start = -1;
  double stop = -1;
  double seconds = -1;
};

struct Manifest {
  TextList paths;  // as written
  std::vector<Timing> timings;
  bool counts_samples = false;  // start and stop are in samples, not seconds
  TextList texts;               // none, or one for each clip
  std::optional<LabelSet> labels;
};

Manifest read_manifest(std::string_view text, const ManifestRules& rules,
                       const std::function<void()>& progress);

// The names are sorted in reverse, so that $data_root is replaced before $data.
using Placeholders = std::map<std::string, std::string, std::greater<>>;

// Replaces SpeechBrain's placeholders, $name and {name}.
std::string replace_placeholders(std::string path, const Placeholders& values);

}  // namespace datasets
