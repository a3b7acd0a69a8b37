#include "storage/checkpoint/store.hpp"

#include <fmt/core.h>
#include <stoker/internal/script_store.h>

#include <atomic>

#include "foundation/base/json.hpp"
#include "host/plugin/checkpoint_reader.hpp"
#include "host/plugin/errors.hpp"
#include "host/plugin/snapshot_writer.hpp"
#include "storage/checkpoint/snapshot_memory.hpp"

namespace stoker::plugin {
namespace {

class ScriptStore : public stoker_script_store {
 public:
  ScriptStore(const char* folder, unsigned rank, const char* secrets, std::uint64_t& progress,
              os::Fd snapshots, std::uint64_t most_snapshot_bytes)
      : stoker_script_store{},
        store_(folder),
        rank_(rank),
        marks_(parse_json(secrets).value_or(Value())),
        progress_([&progress] { ++std::atomic_ref(progress); }),
        memory_(std::move(snapshots), rank, most_snapshot_bytes) {
    using Self = stoker_script_store*;
    static constexpr auto of = [](Self self) { return static_cast<ScriptStore*>(self); };
    size = sizeof(stoker_script_store);
    open_newest = [](Self self, std::uint64_t snapshot, std::uint64_t step, stoker_error* error) {
      return answering(error, [&] { of(self)->open(snapshot, step); });
    };
    open_step = [](Self self, std::uint64_t step, stoker_error* error) {
      return answering(error, [&] {
        auto opened = of(self)->store_.read(step, of(self)->progress_);
        if (!opened) {
          throw failed("there is no such checkpoint");
        }
        of(self)->opened_ = std::move(opened);
        of(self)->show_opened();
      });
    };
    close_reader = [](Self self) noexcept {
      self->reader = nullptr;
      of(self)->reader_.reset();
      of(self)->opened_.reset();
    };
    begin = [](Self self, std::uint64_t step, const char* transaction, std::uint64_t snapshot,
               const char* manifest, stoker_error* error) {
      return answering(error, [&] {
        of(self)->begin_part({step, transaction, parse_json(manifest).value(), {}, {}}, snapshot);
      });
    };
    stage = [](Self self, stoker_error* error) {
      return answering(error, [&] { of(self)->stage_part(); });
    };
    seal = [](Self self, stoker_error* error) {
      return answering(error, [&] {
        of(self)->shortage_ = of(self)->memory_.seal(of(self)->settled(of(self)->snapshot_));
        self->shortage = of(self)->shortage_.c_str();
      });
    };
  }

 private:
  // All ranks find the same checkpoint, since none is added until they have all saved.
  void open(std::uint64_t snapshot, std::uint64_t snapshot_step) {
    text_.clear();
    opened_.reset();
    if (rank_ == 0) {
      opened_ = store_.open_newest([&](const std::string& notice) { text_ += notice + "\n"; },
                                   progress_, snapshot_step);
    }
    for (auto left = store_.steps();
         rank_ > 0 && !opened_ && !left.empty() && left.back() >= snapshot_step; left.pop_back()) {
      opened_ = read_unless_set_aside(left.back());
    }
    if (!opened_ && snapshot != 0) {
      opened_ = checkpoint::open_snapshot(memory_.fd(), snapshot);
    }
    text = text_.c_str();
    if (opened_) {
      show_opened();
    }
  }

  void show_opened() {
    reader = &reader_.emplace(*opened_, "");
    reader_->rank = rank_;
    reader_->secret_marks = &marks_;
  }

  std::optional<checkpoint::Opened> read_unless_set_aside(std::uint64_t step) const {
    try {
      return store_.read(step, progress_);
    } catch (const Failure&) {
      if (os::exists(store_.path_of(step))) {
        throw;
      }
      return std::nullopt;
    }
  }

  void begin_part(checkpoint::Snapshot part, std::uint64_t snapshot) {
    if (snapshot != 0) {
      memory_.begin(snapshot);
      part.memory = &memory_;
    }
    checkpoint::Snapshot& kept = (snapshot != 0 ? snapshot_ : checkpoint_) = std::move(part);
    writer = &writer_.emplace(kept, "", rank_, marks_);
  }

  checkpoint::Snapshot settled(checkpoint::Snapshot& filled) const {
    checkpoint::Snapshot part = std::exchange(filled, {});
    if (rank_ > 0) {
      for (auto& [stem, file] : std::exchange(part.files, {})) {
        const bool has_shards = !checkpoint::sharded_stem_in(stem).empty();
        part.files[has_shards ? stem : checkpoint::stem_for_rank(stem, rank_)] = std::move(file);
      }
    } else {
      part.file("model");
      part.move_sharded_groups();
    }
    if (const auto tensor = part.find_non_finite()) {
      throw failed(fmt::format("the weights '{}' are NaN or infinite", *tensor));
    }
    return part;
  }

  void stage_part() {
    checkpoint::Snapshot part = settled(checkpoint_);
    store_.stage(part, progress_);
    text_ = to_json(part.manifest);
    text = text_.c_str();
  }

  checkpoint::Store store_;
  unsigned rank_;
  SecretMarks marks_;
  checkpoint::Store::Progress progress_;
  checkpoint::SnapshotMemory memory_;
  std::optional<checkpoint::Opened> opened_;
  std::optional<CheckpointReader> reader_;
  checkpoint::Snapshot checkpoint_;
  checkpoint::Snapshot snapshot_;
  std::optional<SnapshotWriter> writer_;
  std::string text_;
  std::string shortage_;
};

}  // namespace
}  // namespace stoker::plugin

stoker_script_store* stoker_open_script_store(const char* folder, uint32_t rank,
                                              const char* secrets, uint64_t* progress,
                                              int32_t snapshots_fd, uint64_t most_snapshot_bytes) {
  return new stoker::plugin::ScriptStore(folder, rank, secrets, *progress,
                                         stoker::os::Fd(snapshots_fd), most_snapshot_bytes);
}
