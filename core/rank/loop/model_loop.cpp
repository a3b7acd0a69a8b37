#include "rank/loop/model_loop.hpp"

namespace stoker::loop {

ModelLoop::ModelLoop(runtime::Runtime& rank)
    : rank_(&rank),
      plan_(rank.child().job()),
      batches_(rank, plan_, *this),
      state_(plan_),
      metrics_(rank.child(), plan_, batches_.source().quarantine(), state_) {
  for (const plugin::SetInfo& set : plan_.sets) {
    random_keys_.push_back(plugin::stream_key(plan_.settings.seed, "batches " + set.name));
  }
}

void ModelLoop::build_model(const data::Cursor& first, const checkpoint::Opened* opened) {
  rank_->publish(state_.cursor.step, state_.cursor.epoch);
  rank_->set_step(state_.cursor.step);
  // A dataset that gives its own order is opened in the rank. Datasets are opened after the model,
  // so that their code finds the process group that the model has set up.
  const bool starts_early = std::ranges::none_of(plan_.sets, &plugin::SetInfo::is_listed);
  if (starts_early) {
    batches_.start_from(first);
  }
  model_.emplace(plan_, *rank_, opened);
  batches_.source().open_datasets(rank_->services());
  if (!starts_early) {
    batches_.start_from(first);
  }
}

void ModelLoop::shut_down() {
  batches_.source().close();
  rank_->shut_down();
}

void ModelLoop::on_agreed(const runtime::Vote& agreed) {
  const runtime::WaitTimes waits = batches_.take_waits();
  metrics_.meter().count_waits(waits.for_data, waits.for_ranks);
  for (const runtime::BatchResult& result : agreed.results) {
    if (metrics_.add_result(result)) {
      on_good_step();
    }
  }
}

std::optional<runtime::NextBatch> ModelLoop::take(const data::Work& work) {
  runtime::Vote agreed = batches_.take(work);
  // Check for a stop first: a signal to every process also ends a dataset's helper processes.
  stop_signal_ = agreed.stop_signal;
  if (stop_signal_ != 0) {
    return std::nullopt;
  }
  try {
    if (!agreed.next.failure) {
      batches_.source().quarantine().admit(work, agreed.next.skipped);
      return std::move(agreed.next);
    }
  } catch (const Failure& too_many) {
    agreed.next.failure = too_many;
  }
  fail_together(agreed.next);
}

void ModelLoop::fail_together(const runtime::NextBatch& next) {
  before_failing();
  collective::World& world = rank_->world();
  world.final_barrier();
  if (next.failed_rank != world.rank()) {
    world.peer_wait().report_lost_peer(next.failure->what());
  }
  throw Failure(*next.failure);
}

stoker_batch ModelLoop::batch_of(const data::Work& work, const data::BatchView& view,
                                 const runtime::NextBatch& next, const stoker_clock& clock) {
  const device::Device* device = rank_->device();
  return {.size = sizeof(stoker_batch),
          .set = model_->set(work.set),
          .clock = &clock,
          .rows = view.indices().size(),
          .global_rows = next.rows,
          .indices = view.indices().data(),
          .positions = view.positions().data(),
          .column_count = view.columns().size(),
          .columns = view.columns().data(),
          .random_key = stoker_random_derive(random_keys_[work.set], work.pass),
          .stream = device != nullptr ? device->stream() : nullptr,
          .packed = view.packed(),
          .lender = batches_.source().lease_table(),
          .fewest_rows = next.fewest_rows,
          .most_rows = next.most_rows,
          .fullest_rank = next.fullest_rank,
          .number = work.number,
          .outline = view.outline().data(),
          .outline_bytes = view.outline().size()};
}

void ModelLoop::run_model(const data::Work& work, const stoker_batch& batch,
                          runtime::BatchReport& report) {
  rank_->set_step(work.step);
  metrics_.expect(work, batch.global_rows);
  if (batch.global_rows > 0) {
    work.set == data::training_set ? model_->train(batch, report) : model_->evaluate(batch, report);
  }
}

bool ModelLoop::pass_over(const data::Work& work) {
  if (work.set != data::training_set) {
    metrics_.pass_over(work);
  }
  return batches_.source().pass_over(state_.cursor, work);
}

Value ModelLoop::close_evaluation(const data::Work& work) {
  batches_.synchronize();
  runtime::MetricSums of_whole_set;
  if (model_->ends_evaluations()) {
    rank_->enter(ipc::Phase::evaluating);
    const runtime::MetricSums own = model_->end_evaluation(model_->set(work.set), present_clock());
    of_whole_set = unpack<runtime::MetricSums>(rank_->world().share(pack(own))).value();
  }
  rank_->enter(ipc::Phase::evaluating);
  return metrics_.close_evaluation(work, of_whole_set);
}

ipc::Finished ModelLoop::outcome() {
  Value result = Value::table({{"metrics", state_.final_metrics()}});
  if (Value skipped = batches_.source().quarantine().to_value(); !skipped.entries().empty()) {
    result.set("skipped", std::move(skipped));
  }
  return {.signal = stop_signal_, .result = result};
}

}  // namespace stoker::loop
