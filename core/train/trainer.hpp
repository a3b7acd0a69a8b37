#pragma once

#include <cstdint>
#include <optional>

#include "link/recovery.hpp"
#include "train/archive.hpp"
#include "train/bookkeeper.hpp"
#include "train/council.hpp"
#include "train/device_readings.hpp"
#include "train/extensions.hpp"
#include "train/supply.hpp"

namespace stoker::train {

// The rank's loop. It can save and stop between any two batches, inside an evaluation too. Whatever
// decides its course comes from the council, so all ranks take the same one.
class Trainer {
 public:
  explicit Trainer(link::Child& child);

  // Tries one batch of each evaluation set, if the run is at its beginning. Returns false if that
  // has changed the model, which must then be built again. It is in sanity_check.cpp.
  bool check_sanity();
  // Returns when the run has completed or has been stopped.
  link::Finished run();
  // Dismisses the loaders, and calls the plugins' last hooks.
  void shut_down();

 private:
  bool checks_sanity() const;
  // The cursor at which the set's first batch comes next, before any step.
  data::Cursor sanity_cursor(std::size_t set) const;
  void try_evaluation(std::size_t set);

  void loop();
  // Does all that is due after a batch and its hooks.
  void end_batch();
  // Saves a step before its evaluations and its epoch's end, if an earlier attempt has lost the
  // step or a save is due. Returns whether training goes on.
  bool save_before_callbacks();

  // Takes the batch, and casts a ballot on it.
  void propose(const std::optional<data::Work>& work);
  void cast(Offer offer, std::size_t reports_left_unread);
  // Returns what has been agreed on the next batch.
  Offer count();
  // Waits for the device and all ranks, so that everything which has run is accounted for.
  void settle();

  // False if the run stops before this batch. Throws if it can't be had.
  bool accept(const data::Work& work, Offer& offer);
  void run_batch(const data::Work& work, const Offer& offer);
  [[noreturn]] void fail_together(const Offer& offer);
  // Returns whether it has ended a pass.
  bool pass_over(const data::Work& work);
  stoker_batch batch_of(const data::Work& work, const data::BatchView& view, const Offer& offer,
                        const stoker_clock& clock);
  void consume(const data::Work& work, const data::BatchView& view, const Offer& offer);
  void close_evaluation(const data::Work& work);
  void close_step();
  void check_best_metric();
  // Adopts a plugin's request, if there is one, with this as the last step.
  void hear_finish(std::uint64_t last_step);
  void adopt_finish(const std::optional<plugin::EarlyFinish>& finish);
  void finish_if_due();
  void save();
  void attend_to_time();
  void publish_step();
  stoker_clock present_clock() const;
  link::Finished outcome() const;

  link::Child* child_;
  link::Board* board_;
  data::Plan plan_;
  link::Recovery recovery_;
  plugin::Services services_;
  Supply supply_;
  collective::World world_;
  Extensions extensions_;
  Council council_;
  Reports reports_;
  LoopState state_;
  Bookkeeper bookkeeper_;
  Archive archive_;
  std::optional<Learner> learner_;
  std::optional<DeviceReadings> readings_;
  std::vector<std::uint64_t> random_keys_;  // by set

  const data::BatchView* proposed_ = nullptr;
  std::optional<Offer> next_;
  std::optional<plugin::EarlyFinish> untold_finish_;
  bool has_best_weights_ = false;  // untold as well
  bool save_is_due_ = false;
  bool unsaved_ = true;
  std::uint64_t first_step_ = 0;  // that of this attempt's checkpoint
  int stop_signal_ = 0;
  std::uint32_t saves_granted_ = 0;
  double last_flush_time_ = 0;
};

}  // namespace stoker::train
