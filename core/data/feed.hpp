#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "data/batch_maker.hpp"
#include "data/batch_view.hpp"
#include "data/plan.hpp"
#include "data/quarantine.hpp"
#include "data/ring.hpp"

namespace stoker::data {

// The rank's end of the ring: keeps it full of orders, and lends out the batches in turn.
class Feed {
 public:
  Feed(const Plan& plan, plugin::Services& services);
  Feed(const Feed&) = delete;
  Feed& operator=(const Feed&) = delete;
  ~Feed() { close(); }

  // Tells the loaders to exit.
  void close() { ring_.close(); }

  // As of the last batch that was taken. Set it before start_from().
  Quarantine& quarantine() { return quarantine_; }
  const Quarantine& quarantine() const { return quarantine_; }

  // Drops what was prefetched, and goes on from `cursor`.
  void start_from(const Cursor& cursor);

  // The batch for `work`, which must be the schedule's next, until release(). Null if a stop is
  // requested while it waits.
  const BatchView* take(const Work& work);
  void release();

 private:
  void order_ahead();
  void place_order(const Work& work, std::uint64_t ticket);
  const BatchView* fetch(const Work& work);
  void announce();
  bool wait_for(std::size_t slot);

  const Plan* plan_;
  link::Board* board_;
  link::Post* post_;
  Ring ring_;
  Quarantine quarantine_;
  std::optional<BatchMaker> own_maker_;
  BatchView view_;
  std::vector<std::optional<link::SampleId>> known_good_;  // by set
  Cursor ahead_;
  std::uint64_t ordered_ = 0;
  std::uint64_t released_ = 0;
  std::uint32_t unannounced_ = 0;
};

}  // namespace stoker::data
