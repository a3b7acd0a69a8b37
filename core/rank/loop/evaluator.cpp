#include <fmt/core.h>

#include "foundation/os/clock.hpp"
#include "rank/loop/model_loop.hpp"
#include "rank/loop/tasks.hpp"
#include "storage/checkpoint/weights.hpp"

namespace stoker::loop {
namespace {

checkpoint::Opened open_checkpoint(ipc::Child& child, std::uint64_t step) {
  return checkpoint::open_for_reading(checkpoint::Store(child.job().checkpoints), step,
                                      [&child] { child.status().main.advance(); });
}

class Evaluator : public ModelLoop {
 public:
  Evaluator(runtime::Runtime& rank, const ipc::task::Evaluate& task) : ModelLoop(rank) {
    const checkpoint::Opened opened = open_checkpoint(rank.child(), task.step);
    state_.cursor = plan_.schedule.evaluation_only(
        task.step, opened.manifest["loop"]["cursor"]["epoch"].count(), task.sets);
    build_model(state_.cursor, &opened);
    opened.read_with([&] { model_->load(opened); });
    rank.flush();
  }

  ipc::Finished run() {
    last_message_time_ = os::steady_seconds();
    while (const std::optional<data::Work> work = plan_.schedule.next(state_.cursor)) {
      const std::optional<runtime::NextBatch> next = take(*work);
      if (!next) {
        break;
      }
      if (plan_.is_dry(*work, next->rows) ? pass_over(*work) : run_batch(*work, *next)) {
        close_evaluation(*work);
      }
      show_progress(work->set);
    }
    rank_->flush();
    rank_->world().final_barrier();
    return outcome();
  }

 private:
  // Returns whether this was the set's last batch.
  bool run_batch(const data::Work& work, const runtime::NextBatch& next) {
    batches_.run(work, state_.cursor,
                 [&](const data::BatchView& view, runtime::BatchReport& report) {
                   const stoker_clock clock = present_clock();
                   run_model(work, batch_of(work, view, next, clock), report);
                 });
    return work.ends_pass;
  }

  void show_progress(std::size_t number) {
    constexpr double interval_seconds = 10;
    const double now = os::steady_seconds();
    if (now - last_message_time_ >= interval_seconds) {
      last_message_time_ = now;
      const plugin::SetInfo& set = plan_.sets[number];
      rank_->child().record_for_all(ipc::log_record(
          "info", fmt::format("data.{}: {}{} samples done", set.name, state_.sets[number].samples,
                              set.is_stream ? "" : fmt::format(" of {}", set.samples))));
    }
    rank_->flush_if_due(state_.cursor.step, now);
  }

  double last_message_time_ = 0;
};

}  // namespace

void evaluate(runtime::Runtime& rank, const ipc::task::Evaluate& task) {
  Evaluator evaluator(rank, task);
  rank.report([&] { return evaluator.run(); });
  evaluator.shut_down();
}

void export_weights(runtime::Runtime& rank, const ipc::task::Export& task) {
  const checkpoint::Opened opened = open_checkpoint(rank.child(), task.step);
  const data::Plan plan(rank.child().job());
  ModelAndHooks model(plan, rank, &opened);
  opened.read_with([&] { model.load(opened); });
  rank.report([&] {
    checkpoint::write_weights(model.export_weights(opened, task.folder), task.folder,
                              opened.progress);
    rank.flush();
    return ipc::Finished{};
  });
  rank.shut_down();
}

}  // namespace stoker::loop
