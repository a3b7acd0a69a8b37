#include "storage/checkpoint/weights.hpp"

#include <fcntl.h>
#include <fmt/core.h>

#include "foundation/base/json.hpp"

namespace stoker::checkpoint {
namespace {

void add_weights(Opened& opened, const std::string& stem, const os::Path& file) {
  const os::File weights(file, O_RDONLY);
  opened.mappings.emplace_back(weights.fd(), 0, weights.size(), os::Access::read, file.string());
  try {
    opened.files[stem] = parse_safetensors(opened.mappings.back().bytes());
  } catch (const Failure& failure) {
    throw bad_input(
        fmt::format("{} is no safetensors file ({}); write one with safetensors.torch.save_model",
                    file.string(), failure.what()));
  }
}

Opened open_index(const os::Path& index) {
  const Value read = parse_json(os::read_file(index)).value_or(Value());
  std::set<std::string> names;
  for (const auto& entry : read["weight_map"].entries()) {
    names.insert(entry.value.text_or(""));
  }
  if (names.empty()) {
    throw bad_input(fmt::format("{} has no weight_map; name the index that save_pretrained wrote",
                                index.string()));
  }
  Opened opened;
  for (const std::string& name : names) {
    const os::Path file = index.parent_path() / name;
    if (!os::exists(file)) {
      throw bad_input(fmt::format("{} lists {}, which is missing; download the whole model",
                                  index.string(), name));
    }
    add_weights(opened, stem_for_shards("model", static_cast<unsigned>(opened.files.size())), file);
  }
  return opened;
}

}  // namespace

Opened open_weights(const os::Path& path, const Store::Progress& progress) {
  const bool is_folder = os::exists(path / "manifest.json");
  const os::Path folder = is_folder ? path : path.parent_path();
  if (const auto step = step_named(folder.filename());
      step && os::exists(folder / "manifest.json")) {
    const std::string stem = is_folder ? "model" : path.stem();
    if (!sharded_stem_in(stem).empty()) {
      throw bad_input(fmt::format("{} holds only one rank's shards; name the checkpoint's folder",
                                  path.string()));
    }
    Opened opened = Store(folder.parent_path()).read_lazily(*step, stem, progress);
    if (!opened.damage.empty()) {
      throw bad_input(fmt::format("the checkpoint {} is damaged; choose another", folder.string()));
    }
    if (is_folder) {
      return opened;
    }
  }
  if (path.extension() == ".json") {
    return open_index(path);
  }
  Opened opened;
  add_weights(opened, "model", path);
  return opened;
}

Opened open_for_reading(const Store& store, std::uint64_t step, const Store::Progress& progress) {
  Opened opened = store.read_lazily(step, "model", progress);
  if (!opened.damage.empty()) {
    throw bad_input(fmt::format(
        "the checkpoint {} {}; choose another with --checkpoint", store.path_of(step).string(),
        os::exists(store.path_of(step)) ? fmt::format("is damaged ({})", opened.damage)
                                        : "has just been removed"));
  }
  return opened;
}

void write_weights(TensorFile weights, const os::Path& folder, const Store::Progress& progress) {
  if (!weights.is_empty()) {
    write_synced(folder / weights_file, weights.pieces(), progress);
  }
}

}  // namespace stoker::checkpoint
