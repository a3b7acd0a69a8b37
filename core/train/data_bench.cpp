#include "train/data_bench.hpp"

#include "data/feed.hpp"
#include "os/clock.hpp"
#include "plugin/relay.hpp"

namespace stoker::train {

void bench_data(link::Child& child) {
  constexpr double shortest_seconds = 1;
  link::Board& board = child.board();

  const data::Plan plan(child.job());
  plugin::Services services(child, child.job(), plugin::Cache::Role::reader);
  data::Feed feed(plan, services);
  data::Cursor cursor = plan.schedule.start();
  feed.start_from(cursor);

  std::uint64_t samples = 0;
  std::uint64_t bytes = 0;
  const auto take_epoch = [&] {
    for (const std::uint64_t pass = cursor.pass; cursor.pass == pass;) {
      const data::Work work = plan.schedule.next(cursor).value();
      const data::BatchView* view = board.stop_signal == 0 ? feed.take(work) : nullptr;
      if (view == nullptr) {
        return false;
      }
      services.post->enter(link::Phase::training);
      samples += view->indices().size();
      bytes += view->bytes();
      feed.release();
      data::Schedule::advance(cursor, work);
    }
    return true;
  };

  bool going = take_epoch();
  samples = bytes = 0;
  const double start = os::steady_seconds();
  double seconds = 0;
  while (going && seconds < shortest_seconds) {
    going = take_epoch();
    seconds = os::steady_seconds() - start;
  }
  Value result = Value::table();
  if (going) {
    result = Value::table({{"samples_per_s", static_cast<double>(samples) / seconds},
                           {"bytes_per_s", static_cast<double>(bytes) / seconds},
                           {"samples", samples},
                           {"seconds", seconds},
                           {"epochs", cursor.pass - 1},
                           {"batch_size", plan.settings.sets.front().batch_size},
                           {"workers", plan.settings.workers},
                           {"prefetch", plan.ring.slots}});
  }
  child.channel().send(Value::table({{"type", "finished"},
                                     {"signal", going ? 0 : board.stop_signal.load()},
                                     {"reason", ""},
                                     {"result", result}}));
  feed.close();
  plugin::Relay::of_this_process().shut_down();
}

}  // namespace stoker::train
