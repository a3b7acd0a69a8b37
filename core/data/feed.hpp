#pragma once

#include <cstdint>
#include <optional>

#include "data/batch_maker.hpp"
#include "data/batch_view.hpp"
#include "data/plan.hpp"
#include "data/ring.hpp"

namespace stoker::data {

// The rank's end of the ring: keeps it full of orders, and lends out the batches in turn.
class Feed {
 public:
  Feed(const Plan& plan, plugin::Services& services);
  Feed(const Feed&) = delete;
  Feed& operator=(const Feed&) = delete;
  // Tells the loaders to exit.
  ~Feed();

  // Drops what was prefetched, and goes on from `cursor`.
  void start_from(const Cursor& cursor);

  // The batch for `work`, which must be the schedule's next, until release(). Null if a stop is
  // requested while it waits.
  const BatchView* take(const Work& work);
  void release();

 private:
  void order_ahead();
  void announce();
  bool wait_for(std::size_t slot);

  const Plan* plan_;
  link::Board* board_;
  link::Post* post_;
  Ring ring_;
  std::optional<BatchMaker> own_maker_;
  BatchView view_;
  Cursor ahead_;
  std::uint64_t ordered_ = 0;
  std::uint64_t released_ = 0;
  std::uint32_t unannounced_ = 0;
};

}  // namespace stoker::data
