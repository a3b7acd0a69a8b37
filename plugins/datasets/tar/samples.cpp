#include "tar/samples.hpp"

#include <unordered_set>

#include "common/bytes.hpp"
#include "common/words.hpp"
#include "tar/archive.hpp"

namespace datasets {

void walk_samples(std::string_view shard, const VisitSample& visit) {
  std::string key;
  std::vector<SampleFile> files;
  std::unordered_set<std::string> names;
  const auto end_sample = [&] {
    if (!files.empty()) {
      visit(key, files);
    }
    files.clear();
    names.clear();
  };
  walk_tar(shard, [&](std::string_view path, std::string_view content) {
    const std::size_t name_start = path.rfind('/') + 1;
    const std::size_t dot = path.find('.', name_start);
    if (dot == std::string_view::npos || dot == name_start || path.starts_with("__MACOSX/")) {
      return;
    }
    if (path.substr(0, dot) != key) {
      end_sample();
      key = path.substr(0, dot);
    }
    if (!names
             .insert(
                 files.emplace_back(SampleFile{lower_case(path.substr(dot + 1)), content}).ending)
             .second) {
      refuse("has {} twice in a row; give each sample a name of its own", in_quotes(path));
    }
  });
  end_sample();
}

}  // namespace datasets
