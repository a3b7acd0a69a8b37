#include <algorithm>
#include <cmath>

#include "foundation/os/clock.hpp"
#include "rank/loop/tasks.hpp"
#include "rank/runtime/batch_source.hpp"

namespace stoker::loop {

void bench_data(runtime::Runtime& rank) {
  ipc::Child& child = rank.child();
  constexpr double shortest_seconds = 1;
  ipc::Board& board = child.board();

  data::Plan plan(child.job());
  runtime::BatchSource source(plan, rank);
  source.open_datasets(rank.services());
  data::Cursor cursor = plan.schedule.start();
  source.start_from(cursor);

  std::uint64_t samples = 0;
  std::uint64_t bytes = 0;
  std::size_t most_rows = 0;
  const auto take_epoch = [&] {
    // A stream may never end.
    const double deadline =
        plan.sets.front().is_stream ? os::steady_seconds() + shortest_seconds : HUGE_VAL;
    for (const std::uint64_t pass = cursor.pass;
         cursor.pass == pass && (deadline == HUGE_VAL || os::steady_seconds() < deadline);) {
      const data::Work work = plan.schedule.next(cursor).value();
      const data::BatchView* view = board.stop_signal == 0 ? source.take(work) : nullptr;
      if (view == nullptr) {
        return false;
      }
      if (plan.is_dry(work, view->indices().size())) {
        source.pass_over(cursor, work);
        continue;
      }
      source.quarantine().admit(work, view->skipped());
      source.advance(cursor, work, *view);
      rank.enter(ipc::Phase::training);
      source.begin_use();
      samples += view->indices().size();
      most_rows = std::max(most_rows, view->indices().size());
      bytes += view->bytes();
      source.end_use();
    }
    return true;
  };

  bool going = take_epoch();
  source.finish();
  samples = bytes = 0;
  const std::uint64_t warm_up_passes = cursor.pass;
  const double start = os::steady_seconds();
  double seconds = 0;
  while (going && seconds < shortest_seconds) {
    going = take_epoch();
    seconds = os::steady_seconds() - start;
  }
  source.finish();
  seconds = os::steady_seconds() - start;
  Value result = Value::table();
  if (going) {
    result = Value::table({{"samples_per_s", static_cast<double>(samples) / seconds},
                           {"bytes_per_s", static_cast<double>(bytes) / seconds},
                           {"samples", samples},
                           {"seconds", seconds},
                           {"epochs", cursor.pass - warm_up_passes},
                           {"batch_size", most_rows},
                           {"workers", plan.settings.workers},
                           {"device", plan.settings.runtime.device},
                           {"prefetch", plan.ring.slots}});
  }
  child.send(ipc::Finished{.signal = going ? 0 : board.stop_signal.load(), .result = result});
  source.close();
  rank.shut_down();
}

}  // namespace stoker::loop
