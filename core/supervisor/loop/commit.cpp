#include "supervisor/loop/commit.hpp"

#include <set>

#include "foundation/base/version.hpp"
#include "foundation/os/clock.hpp"

namespace stoker::supervisor {
namespace {

// Lists rank 0's files, and those of other ranks that differ from them. The rest are removed.
Value merge_files(const os::Path& draft, const std::map<unsigned, Value>& manifests) {
  const Value& first = manifests.at(0)["files"];
  Value files = Value::table();
  for (const auto& [rank, manifest] : manifests) {
    for (const auto& [name, file] : manifest["files"].entries()) {
      if (rank > 0 && first[name.substr(0, name.rfind(".rank-")) + ".safetensors"] == file) {
        os::remove_tree(draft / name);
      } else {
        files.set(name, file);
      }
    }
  }
  return files;
}

// A script's checkpoint may need older ones, which hold the ends of calls of stoker.epochs.
void remove_superseded(const checkpoint::Store& store, std::uint64_t keep_last) {
  std::set<std::uint64_t> needed;
  std::uint64_t newer = 0;
  for (std::vector<std::uint64_t> left = store.steps(); !left.empty(); left.pop_back()) {
    const std::optional<Value> manifest = store.manifest(left.back());
    if (newer++ < keep_last || !manifest || (*manifest)["pinned"].boolean()) {
      for (const Value& step : manifest ? (*manifest)["needs"].items() : std::vector<Value>()) {
        needed.insert(step.count());
      }
    } else if (!needed.contains(left.back())) {
      store.remove(left.back());
    }
  }
}

}  // namespace

std::future<ipc::CheckpointSaved> commit(Recorder& recorder, const checkpoint::Store& store,
                                         StagedCheckpoint staged,
                                         std::optional<std::uint64_t> keep_last) {
  Value manifest = Value::table({{"stoker", version()},
                                 {"metrics", Value::table()},
                                 {"pinned", staged.is_pinned},
                                 {"conditions", Value::table({{"ranks", staged.manifests.size()}})},
                                 {"journal_seq", recorder.last_seq()}});
  for (const auto& [key, value] : staged.manifests.at(0).entries()) {
    manifest.set(key, value);
  }
  auto task = std::make_shared<std::packaged_task<ipc::CheckpointSaved()>>(
      [store, keep_last, staged = std::move(staged), manifest] {
        checkpoint::Snapshot snapshot{staged.step, staged.transaction, manifest, {}, {}};
        snapshot.manifest.set("files", merge_files(store.draft_of(snapshot), staged.manifests));
        store.commit(snapshot, [] {});
        if (keep_last) {
          remove_superseded(store, *keep_last);
        }
        return ipc::CheckpointSaved{os::unix_seconds(), staged.step,
                                    os::steady_seconds() - staged.start_time};
      });
  std::future<ipc::CheckpointSaved> saved = task->get_future();
  recorder.after_sync([task] { (*task)(); });
  return saved;
}

}  // namespace stoker::supervisor
