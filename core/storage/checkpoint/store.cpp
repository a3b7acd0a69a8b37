#include "storage/checkpoint/store.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/mman.h>

#include <algorithm>

#include "foundation/base/checksum.hpp"
#include "foundation/base/json.hpp"
#include "foundation/base/text.hpp"

namespace stoker::checkpoint {
namespace {

constexpr std::string_view step_prefix = "step-";
constexpr std::string_view staging = ".tmp-";
constexpr std::string_view replaced = ".replaced-";
constexpr std::string_view removed = ".removed-";
constexpr std::string_view damaged = "damaged-";
constexpr std::string_view manifest_name = "manifest.json";
constexpr std::string_view tensor_suffix = ".safetensors";

std::string folder_name(std::uint64_t step) { return fmt::format("{}{:09}", step_prefix, step); }

// Visits the bytes in parts of 8 MiB, so that a slow disk still shows progress.
void for_each_part(std::string_view bytes, const std::function<void(std::string_view)>& visit) {
  constexpr std::size_t part_bytes = 8U << 20U;
  for (std::size_t at = 0; at < bytes.size(); at += part_bytes) {
    visit(bytes.substr(at, part_bytes));
  }
}

Value sum_up(const std::vector<std::string_view>& pieces,
             const std::function<void(std::string_view)>& visit) {
  RunningChecksum sum;
  std::uint64_t bytes = 0;
  for (const std::string_view piece : pieces) {
    for_each_part(piece, [&](std::string_view part) {
      visit(part);
      sum.add(part);
    });
    bytes += piece.size();
  }
  return Value::table({{"bytes", bytes}, {"xxh3", sum.text()}});
}

Opened checked(Opened opened) {
  while (opened.damage.empty() && !opened.unchecked.empty()) {
    opened.find(std::string(opened.unchecked.begin()->first));
  }
  return opened;
}

}  // namespace

Value write_synced(const os::Path& path, const std::vector<std::string_view>& pieces,
                   const Store::Progress& progress) {
  const os::File file(path, O_WRONLY | O_CREAT | O_EXCL);
  Value entry = sum_up(pieces, [&](std::string_view part) {
    file.write(part);
    progress();
  });
  file.sync();
  return entry;
}

void Snapshot::move_sharded_groups() {
  for (auto& [stem, file] : files) {
    const std::string group(sharded_stem_in(stem));
    if (auto whole = group.empty() || per_rank.contains(group) ? decltype(files)::node_type()
                                                               : files.extract(group)) {
      file.take_all_from(std::move(whole.mapped()));
    }
  }
}

std::optional<std::string> Snapshot::find_non_finite() const {
  for (const auto& [stem, file] : files) {
    if (stem != "model" && sharded_stem_in(stem) != "model") {
      continue;
    }
    for (const Tensor& tensor : file.tensors()) {
      if (std::string name = whole_name(tensor.name);
          !unbounded.contains(name) && !tensor.is_finite()) {
        return name;
      }
    }
  }
  return std::nullopt;
}

const std::vector<Tensor>* Opened::find(const std::string& stem) const {
  if (auto found = unchecked.extract(stem)) {
    Unchecked& file = found.mapped();
    RunningChecksum sum;
    for_each_part(file.checksum.empty() ? "" : file.bytes, [&](std::string_view part) {
      sum.add(part);
      // The pages stay in the kernel's cache, but no longer count as this process's memory.
      ::madvise(const_cast<char*>(part.data()), part.size(), MADV_DONTNEED);
      progress();
    });
    if (file.damage.empty() && !file.checksum.empty() && sum.text() != file.checksum) {
      file.damage = fmt::format("{}{} fails its checksum", stem, tensor_suffix);
    }
    if (file.damage.empty()) {
      files[stem] = parse_safetensors(file.bytes);
    } else if (damage.empty()) {
      damage = file.damage;
    }
  }
  const auto file = files.find(stem);
  return file == files.end() ? nullptr : &file->second;
}

Group Opened::group(const std::string& stem) const {
  std::set<std::string> stems{stem};
  const auto add_shards = [&](const auto& by_stem) {
    for (const auto& entry : by_stem) {
      if (sharded_stem_in(entry.first) == stem) {
        stems.insert(entry.first);
      }
    }
  };
  add_shards(files);
  add_shards(unchecked);
  Group found;
  for (const std::string& each : stems) {
    if (const std::vector<Tensor>* tensors = find(each)) {
      found.add(*tensors, each != stem);
    }
  }
  return found;
}

void Opened::read_with(const std::function<void()>& read) const {
  try {
    read();
  } catch (const Failure&) {
    // A plugin that gets no tensors from a damaged file can't know the cause.
    if (damage.empty()) {
      throw;
    }
  }
  if (!damage.empty()) {
    throw bad_input(fmt::format(
        "the checkpoint {} is damaged ({}), and the model needs that file; put it back, or choose "
        "another with --checkpoint",
        folder.string(), damage));
  }
}

os::Path Store::path_of(std::uint64_t step) const { return folder_ / folder_name(step); }

os::Path Store::hidden(std::string_view prefix, std::uint64_t step) const {
  return folder_ / (std::string(prefix) + folder_name(step));
}

std::vector<std::uint64_t> Store::steps() const {
  std::vector<std::uint64_t> found;
  for (const std::string& name : os::names_in(folder_)) {
    if (const std::optional<std::uint64_t> step = step_named(name)) {
      found.push_back(*step);
    }
  }
  std::sort(found.begin(), found.end());
  return found;
}

std::optional<Value> Store::manifest(std::uint64_t step) const {
  const os::Path path = path_of(step) / manifest_name;
  std::optional<Value> read =
      os::exists(path) ? parse_sealed_json(os::read_file(path)) : std::nullopt;
  if (read) {
    require_format(*read, checkpoint_format, path_of(step));
  }
  return read && (*read)["step"].count() == step ? read : std::nullopt;
}

std::optional<Value> Store::newest_manifest() const {
  for (std::vector<std::uint64_t> left = steps(); !left.empty(); left.pop_back()) {
    if (auto read = manifest(left.back())) {
      return read;
    }
  }
  return std::nullopt;
}

Opened Store::map_files(std::uint64_t step, const Progress& progress) const {
  Opened opened;
  opened.step = step;
  opened.folder = path_of(step);
  opened.progress = progress;
  opened.manifest = manifest(step).value_or(Value());
  if (opened.manifest.is_null()) {
    opened.damage = fmt::format("{} is missing, or fails its checksum", manifest_name);
    return opened;
  }
  for (const auto& [name, expected] : opened.manifest["files"].entries()) {
    const os::Path path = opened.folder / name;
    Opened::Unchecked& entry = opened.unchecked[path.stem()];
    entry.checksum = expected["xxh3"].text();
    if (!os::exists(path)) {
      entry.damage = name + " is missing";
    } else if (const os::File file(path, O_RDONLY); file.size() != expected["bytes"].count()) {
      entry.damage = fmt::format("{} has {} bytes instead of {}", name, file.size(),
                                 expected["bytes"].count());
    } else {
      entry.bytes =
          opened.mappings.emplace_back(file.fd(), 0, file.size(), os::Access::read, path.string())
              .bytes();
    }
  }
  return opened;
}

std::optional<Opened> Store::read(std::uint64_t step, const Progress& progress,
                                  bool trusts_shards) const {
  Opened opened = map_files(step, progress);
  for (auto& [stem, file] : opened.unchecked) {
    if (trusts_shards && !sharded_stem_in(stem).empty()) {
      file.checksum.clear();
    }
  }
  opened = checked(std::move(opened));
  return opened.damage.empty() ? std::optional(std::move(opened)) : std::nullopt;
}

Opened Store::read_lazily(std::uint64_t step, const std::string& stem,
                          const Progress& progress) const {
  Opened opened = map_files(step, progress);
  opened.group(stem);
  return opened;
}

std::optional<Opened> Store::open(std::uint64_t step, const Notice& notice,
                                  const Progress& progress) const {
  Opened opened = checked(map_files(step, progress));
  if (opened.damage.empty()) {
    return opened;
  }
  os::Path aside = hidden(damaged, step);
  for (int copy = 2; os::exists(aside); ++copy) {
    aside = fmt::format("{}.{}", hidden(damaged, step).string(), copy);
  }
  os::rename(path_of(step), aside);
  notice(fmt::format("the checkpoint {} is damaged ({}); it is set aside as {}", folder_name(step),
                     opened.damage, aside.string()));
  return std::nullopt;
}

std::optional<Opened> Store::open_newest(const Notice& notice, const Progress& progress,
                                         std::uint64_t least_step) const {
  for (std::vector<std::uint64_t> left = steps(); !left.empty() && left.back() >= least_step;
       left.pop_back()) {
    const auto going_back = [&](const std::string& text) {
      notice(text + ", and the run goes back to " +
             (left.size() > 1 ? "the one before" : "its start"));
    };
    if (auto opened = open(left.back(), going_back, progress)) {
      return opened;
    }
  }
  return std::nullopt;
}

os::Path Store::draft_of(const Snapshot& snapshot) const {
  return hidden(staging, snapshot.step).concat(snapshot.transaction);
}

void Store::stage(Snapshot& snapshot, const Progress& progress) const {
  const os::Path draft = draft_of(snapshot);
  os::make_folders(draft);
  for (auto& [stem, tensors] : snapshot.files) {
    const std::string name = stem + std::string(tensor_suffix);
    snapshot.manifest.slot("files").set(name,
                                        write_synced(draft / name, tensors.pieces(), progress));
  }
}

void Store::commit(const Snapshot& snapshot, const Progress& progress) const {
  const std::uint64_t step = snapshot.step;
  const os::Path draft = draft_of(snapshot);
  Value manifest =
      Value::table({{"format", checkpoint_format}, {"step", step}, {"files", Value::table()}});
  for (const auto& [key, value] : snapshot.manifest.entries()) {
    manifest.set(key, value);
  }
  write_synced(draft / manifest_name, {to_sealed_json(manifest, JsonStyle::indented), "\n"},
               progress);
  os::sync_folder(draft);

  // NFS can't swap two folders atomically. After a crash in between, clear_leftovers() restores the
  // old one.
  const bool replacing = os::exists(path_of(step));
  if (os::exists(path_of(step) / keep_file)) {
    os::replace_file(draft / keep_file, "");
  }
  if (replacing) {
    os::rename(path_of(step), hidden(replaced, step));
  }
  os::rename(draft, path_of(step));
  os::sync_folder(folder_);
  if (replacing) {
    os::remove_tree(hidden(replaced, step));
  }
}

void Store::remove(std::uint64_t step) const {
  if (os::exists(path_of(step)) && !os::exists(path_of(step) / keep_file)) {
    os::rename(path_of(step), hidden(removed, step));
    os::remove_tree(hidden(removed, step));
  }
}

void Store::clear_leftovers() const {
  for (const std::string& name : os::names_in(folder_)) {
    if (name.starts_with(replaced) && !os::exists(folder_ / name.substr(replaced.size()))) {
      os::rename(folder_ / name, folder_ / name.substr(replaced.size()));
    } else if (name.starts_with(staging) || name.starts_with(replaced) ||
               name.starts_with(removed)) {
      os::remove_tree(folder_ / name);
    }
  }
}

std::string stem_for_rank(const std::string& stem, unsigned rank) {
  return fmt::format("{}.rank-{}", stem, rank);
}

Value describe_file(TensorFile& file, const std::function<void()>& progress) {
  return sum_up(file.pieces(), [&](std::string_view /*part*/) { progress(); });
}

std::optional<std::uint64_t> step_named(const std::string& name) {
  const auto step =
      name.starts_with(step_prefix) ? parse_count(name.substr(step_prefix.size())) : std::nullopt;
  return step && name == folder_name(*step) ? step : std::nullopt;
}

bool lacks_frozen_weights(const Value& manifest) {
  return manifest["files"].has(frozen_group + std::string(tensor_suffix));
}

}  // namespace stoker::checkpoint
