#include "storage/checkpoint/store.hpp"

#include <fmt/core.h>
#include <stoker/internal/script_store.h>

#include <atomic>

#include "foundation/base/json.hpp"
#include "host/plugin/checkpoint_reader.hpp"
#include "host/plugin/errors.hpp"
#include "host/plugin/snapshot_writer.hpp"

namespace stoker::plugin {
namespace {

class ScriptStore : public stoker_script_store {
 public:
  ScriptStore(const char* folder, unsigned rank, const char* secrets, std::uint64_t& progress)
      : stoker_script_store{},
        store_(folder),
        rank_(rank),
        marks_(parse_json(secrets).value_or(Value())),
        progress_([&progress] { ++std::atomic_ref(progress); }) {
    using Self = stoker_script_store*;
    static constexpr auto of = [](Self self) { return static_cast<ScriptStore*>(self); };
    size = sizeof(stoker_script_store);
    open_newest = [](Self self, stoker_error* error) {
      return answering(error, [&] { of(self)->open(); });
    };
    open_step = [](Self self, std::uint64_t step, stoker_error* error) {
      return answering(error, [&] {
        of(self)->opened_ = of(self)->store_.read(step, of(self)->progress_);
        of(self)->show_opened();
      });
    };
    close_reader = [](Self self) noexcept {
      self->reader = nullptr;
      of(self)->reader_.reset();
      of(self)->opened_.reset();
    };
    begin = [](Self self, std::uint64_t step, const char* transaction, stoker_error* error) {
      return answering(error, [&] { of(self)->begin_snapshot(step, transaction); });
    };
    stage = [](Self self, stoker_error* error) {
      return answering(error, [&] { of(self)->stage_snapshot(); });
    };
  }

 private:
  // All ranks find the same checkpoint, since none is added until they have all saved.
  void open() {
    text_.clear();
    if (rank_ == 0) {
      opened_ =
          store_.open_newest([&](const std::string& notice) { text_ += notice + "\n"; }, progress_);
    }
    for (auto left = store_.steps(); rank_ > 0 && !opened_ && !left.empty(); left.pop_back()) {
      opened_ = read_unless_set_aside(left.back());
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

  void begin_snapshot(std::uint64_t step, const char* transaction) {
    snapshot_ = {};
    snapshot_.step = step;
    snapshot_.transaction = transaction;
    writer = &writer_.emplace(snapshot_, "", rank_, marks_);
  }

  void stage_snapshot() {
    checkpoint::Snapshot snapshot = std::exchange(snapshot_, {});
    if (rank_ > 0) {
      for (auto& [stem, file] : std::exchange(snapshot.files, {})) {
        snapshot.files[checkpoint::stem_for_rank(stem, rank_)] = std::move(file);
      }
    } else if (const auto tensor = snapshot.files["model"].find_non_finite()) {
      throw failed(fmt::format("the weights '{}' are NaN or infinite", *tensor));
    }
    store_.stage(snapshot, progress_);
    text_ = to_json(snapshot.manifest["files"]);
    text = text_.c_str();
  }

  checkpoint::Store store_;
  unsigned rank_;
  SecretMarks marks_;
  checkpoint::Store::Progress progress_;
  std::optional<checkpoint::Opened> opened_;
  std::optional<CheckpointReader> reader_;
  checkpoint::Snapshot snapshot_;
  std::optional<SnapshotWriter> writer_;
  std::string text_;
};

}  // namespace
}  // namespace stoker::plugin

stoker_script_store* stoker_open_script_store(const char* folder, uint32_t rank,
                                              const char* secrets, uint64_t* progress) {
  return new stoker::plugin::ScriptStore(folder, rank, secrets, *progress);
}
