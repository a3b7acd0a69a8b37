#include "train/rank.hpp"

#include <fmt/core.h>

#include "os/clock.hpp"
#include "train/data_bench.hpp"
#include "train/trainer.hpp"

namespace stoker::train {
namespace {

// Returns once the supervisor has decided that the run fails. A restart ends the process instead.
void wait_for_failure(link::Child& child) {
  child.seat().main.enter(link::Phase::idle);
  while (!child.board().has_failed) {
    os::sleep_seconds(0.002);
  }
}

}  // namespace

void run_rank(link::Child& child) {
  if (!child.job().config.has("model")) {
    bench_data(child);
    return;
  }
  Trainer trainer(child);
  // Either is sent before the plugins are destroyed, which may take long, or crash.
  try {
    if (!trainer.check_sanity()) {
      // The supervisor answers by ending all ranks.
      child.send(link::RebuildRanks());
      wait_for_failure(child);
    } else {
      child.send(trainer.run());
    }
  } catch (const plugin::PluginFailure& failure) {
    const bool is_alone = child.job().config["runtime"]["ranks"] == Value(1);
    const std::string where = is_alone || failure.kind() == Failure::Kind::transient
                                  ? ""
                                  : fmt::format("on rank {}: ", child.rank());
    child.send(Failure(failure.kind(), where + failure.what()));
    // If the run restarts in order to save, the shutdown hooks belong to that attempt's end.
    if (failure.kind() != Failure::Kind::transient && child.seat().can_be_saved) {
      wait_for_failure(child);
    }
  } catch (const std::exception& thrown) {
    child.send(as_failure(thrown));
  }
  trainer.shut_down();
}

}  // namespace stoker::train
