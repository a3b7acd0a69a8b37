#include "rank/runtime/checkpointer.hpp"

#include <fmt/core.h>

#include "foundation/base/text.hpp"
#include "foundation/os/clock.hpp"

namespace stoker::runtime {
namespace {

checkpoint::SnapshotMemory::Pin pin_for(const device::Device* device) {
  if (device == nullptr) {
    return {};
  }
  return [driver = device->shared_driver()](void* data, std::size_t bytes) {
    const auto unpin = [driver](void* pinned) {
      try {
        driver->unpin(pinned);
      } catch (const Failure&) {  // NOLINT(bugprone-empty-catch)
        // The device has failed, which its next use reports.
      }
    };
    return driver->pin(data, bytes) ? std::shared_ptr<void>(data, unpin) : nullptr;
  };
}

}  // namespace

Checkpointer::Checkpointer(Runtime& rank)
    : rank_(&rank),
      store_(rank.child().job().checkpoints),
      memory_(rank.child().take_snapshots(), rank.child().rank(),
              rank.child().job().place.most_snapshot_bytes, pin_for(rank.device())) {}

std::optional<checkpoint::Opened> Checkpointer::open_newest() {
  ipc::Child& child = rank_->child();
  const auto progress = [&child] { child.status().main.advance(); };
  std::optional<checkpoint::Opened> opened;
  const ipc::SnapshotId snapshot = child.job().place.recovery.snapshot;
  if (child.rank() == 0) {
    store_.clear_leftovers();
    opened = store_.open_newest(
        [&](const std::string& text) { child.record(ipc::log_record("warning", text)); }, progress,
        snapshot.step);
  }
  const auto step = parse_count(rank_->world().share(opened ? std::to_string(opened->step) : ""));
  if (!step && snapshot.number != 0) {
    return checkpoint::open_snapshot(memory_.fd(), snapshot.number);
  }
  if (step && !opened) {
    opened = store_.read(*step, progress, true);
  }
  if (step && !opened) {
    throw Failure(
        Failure::Kind::transient,
        fmt::format("it cannot read {}, which rank 0 can; all nodes must share the run's folder",
                    store_.path_of(*step).string()));
  }
  return opened;
}

void Checkpointer::start_saving(const config::CheckpointSettings& settings) {
  saver_.emplace(rank_->child(), store_, settings);
}

checkpoint::Snapshot Checkpointer::begin(std::uint64_t step) {
  saver().wait_for_room();
  begin_time_ = os::steady_seconds();
  rank_->enter(ipc::Phase::saving);
  checkpoint::Snapshot snapshot;
  snapshot.step = step;
  snapshot.transaction = fmt::format("-{}-{}", rank_->child().job().place.attempt, ++transactions_);
  return snapshot;
}

std::vector<unsigned> Checkpointer::agree_on_parts(checkpoint::Snapshot& snapshot) {
  collective::World& world = rank_->world();
  if (world.ranks() == 1) {
    return {};
  }
  Value own = Value::table();
  for (const std::string& stem : snapshot.per_rank) {
    own.set(stem, checkpoint::describe_file(snapshot.file(stem),
                                            [this] { rank_->enter(ipc::Phase::saving); }));
  }
  std::map<std::string, checkpoint::TensorFile> kept;
  for (auto& [stem, file] : snapshot.files) {
    if (world.rank() > 0 && !checkpoint::sharded_stem_in(stem).empty()) {
      own.set(stem, true);
      kept[stem] = std::move(file);
    }
  }
  const std::vector<std::string> all = world.finish(world.begin_exchange(pack(own)));
  rank_->enter(ipc::Phase::saving);

  const Value first = unpack<Value>(all.front()).value();
  std::vector<unsigned> writers;
  for (unsigned rank = 1; rank < world.ranks(); ++rank) {
    const Value theirs = unpack<Value>(all[rank]).value();
    for (const auto& [stem, file] : theirs.entries()) {
      const bool differs = first.has(stem) && first[stem] != file;
      if (differs && rank == world.rank()) {
        kept[checkpoint::stem_for_rank(stem, rank)] = std::move(snapshot.files[stem]);
      }
      if (differs || !checkpoint::sharded_stem_in(stem).empty()) {
        writers.push_back(rank);
      }
    }
  }
  if (world.rank() != 0) {
    snapshot.files = std::move(kept);
  }
  return writers;
}

std::vector<unsigned> Checkpointer::settle_files(checkpoint::Snapshot& snapshot) {
  std::vector<unsigned> writers = agree_on_parts(snapshot);
  if (rank_->world().rank() == 0) {
    std::erase_if(snapshot.files,
                  [](const auto& file) { return file.second.is_empty() && file.first != "model"; });
    snapshot.file("model");
    snapshot.move_sharded_groups();
  }
  return writers;
}

void Checkpointer::commit(checkpoint::Snapshot snapshot) {
  std::vector<unsigned> writers = settle_files(snapshot);
  if (rank_->world().rank() == 0) {
    saver().save(std::move(snapshot), {transactions_, std::move(writers)}, begin_time_);
  } else if (!snapshot.files.empty()) {
    saver().save_part(std::move(snapshot), transactions_);
  }
}

std::uint64_t Checkpointer::take_snapshot_request() {
  const std::uint64_t number = rank_->child().board().snapshot_request;
  return std::exchange(seen_request_, number) != number ? number : 0;
}

checkpoint::Snapshot Checkpointer::begin_in_memory(std::uint64_t number, std::uint64_t step) {
  begin_time_ = os::steady_seconds();
  rank_->enter(ipc::Phase::saving);
  memory_.begin(snapshot_number_ = number);
  return {step, "", {}, {}, {}, &memory_};
}

void Checkpointer::keep_in_memory(checkpoint::Snapshot snapshot, bool is_whole) {
  settle_files(snapshot);
  const bool is_finite = !snapshot.find_non_finite();
  const std::string shortage = memory_.seal(snapshot);
  unreported_ = {{snapshot_number_, snapshot.step},
                 rank_->world().ranks(),
                 os::steady_seconds() - begin_time_,
                 is_whole && is_finite,
                 shortage};
}

void Checkpointer::on_good_step() {
  if (unreported_ && saver().is_idle()) {
    rank_->services().plugin_log.flush();
    rank_->child().send(*std::exchange(unreported_, std::nullopt));
  }
  if (rank_->child().board().has_freed_snapshots) {
    memory_.release();
  }
  saver().remove_unwanted();
}

}  // namespace stoker::runtime
