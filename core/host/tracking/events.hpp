#pragma once

#include <stoker/plugin.h>

#include <cstdint>
#include <deque>
#include <string>
#include <unordered_map>
#include <vector>

#include "host/tracking/cursor.hpp"
#include "ipc/board.hpp"
#include "storage/journal/reader.hpp"

namespace stoker::tracking {

struct Event {
  stoker_event_kind kind = 0;
  std::string name{};
  std::string text{};
  std::string path{};
  double value = 0;
  bool is_repeat = false;
  std::uint32_t width = 0;
  std::uint32_t height = 0;
  Value settings{};
  double time = 0;
  std::uint64_t step = 0;
  Position after{};
};

inline bool goes_in_bulk(const Event& event) {
  return event.kind == STOKER_EVENT_METRIC || event.kind == STOKER_EVENT_LOG;
}

// Turns the journal's records into events for trackers. Its memory doesn't grow with the journal.
class EventSource {
 public:
  // `thread_status` shows progress, since a long journal may give no event for a while.
  EventSource(journal::RunFolder folder, const Position& from, ipc::ThreadStatus& thread_status,
              LaneKind lane = LaneKind::main);

  // Returns the next events that can be delivered together, from the journal's first `bytes`. The
  // events stay valid, and are returned again, until drop().
  std::vector<const Event*> next_batch(std::size_t most, std::uint64_t bytes);
  void drop(std::size_t count);

  std::uint64_t last_read_seq() const { return position_.seq; }

 private:
  bool read_record();
  std::vector<Event> events_of(const Value& record);
  std::vector<Event> metric_events(const Value& record);
  void remember_replayed_metrics();
  bool is_repeat(const std::string& name, std::uint64_t step, double value) const;

  ipc::ThreadStatus* thread_status_;
  LaneKind lane_;
  journal::RunFolder folder_;
  journal::Reader reader_;
  Position from_;
  Position position_;
  std::deque<Event> waiting_;
  // Holds the earlier values of the steps that the last rewind repeats, by hash of name and step.
  std::unordered_map<std::uint64_t, double> replayed_;
  std::uint64_t last_replayed_step_ = 0;
  double last_progress_time_ = 0;
};

}  // namespace stoker::tracking
