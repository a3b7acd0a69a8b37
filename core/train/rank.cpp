#include "train/rank.hpp"

#include <fmt/core.h>

#include "train/data_bench.hpp"
#include "train/trainer.hpp"

namespace stoker::train {

void run_rank(link::Child& child) {
  if (!child.job()["config"].has("model")) {
    bench_data(child);
    return;
  }
  Trainer trainer(child);
  // Either is sent before the plugins are destroyed, which may take long, or crash.
  try {
    child.channel().send(trainer.run());
  } catch (const plugin::PluginFailure& failure) {
    const bool is_alone = child.job()["config"]["runtime"]["ranks"] == Value(1);
    const std::string where = is_alone || failure.kind() == Failure::Kind::transient
                                  ? ""
                                  : fmt::format("on rank {}: ", child.rank());
    child.channel().send(link::failure_message({failure.kind(), where + failure.what()}));
  } catch (const std::exception& thrown) {
    child.channel().send(link::failure_message(as_failure(thrown)));
  }
  trainer.shut_down();
}

}  // namespace stoker::train
