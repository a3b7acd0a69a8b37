#include "train/rank.hpp"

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
  } catch (const std::exception& thrown) {
    child.channel().send(link::failure_message(as_failure(thrown)));
  }
  trainer.shut_down();
}

}  // namespace stoker::train
