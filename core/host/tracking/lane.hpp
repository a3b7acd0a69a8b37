// A lane delivers the journal's events to one instance of a tracker, with retries.
#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "host/tracking/backoff.hpp"
#include "host/tracking/tracker.hpp"

namespace stoker::tracking {

class Lane {
 public:
  // The main lane fills in `cursor`, and then calls `after_open` each time that it has opened an
  // instance. It calls `before_end` before it delivers an END.
  struct Links {
    std::optional<Cursor>* cursor;
    std::function<void(const Tracker&)> after_open{};
    std::function<void(std::uint64_t seq)> before_end{};
  };

  Lane(LaneKind kind, plugin::Services& services, config::TrackerSettings settings, Links links);

  // Returns once the journal is closed, and nothing more can be delivered.
  ipc::Undelivered run();

  // Says whether the lane is working on a record up to `seq`. Any thread may ask.
  bool is_busy_up_to(std::uint64_t seq) const { return !is_pausing_ && finished_seq_ < seq; }

 private:
  bool work(bool is_closing);
  void open();
  void drop_instance();
  void store(const Position& position);
  void poll();
  void hand_over(const std::vector<const Event*>& batch);
  void deliver(const std::vector<const Event*>& batch);
  bool should_set_aside(const Event& event, const plugin::PluginFailure& failure);
  void set_aside(const Event& event, const Failure& why);
  ipc::Undelivered retry_set_aside();
  std::optional<plugin::PluginFailure> try_again(const SetAside& entry);
  bool is_steady() const;
  void note_success();
  bool recover_from(const Failure& failure, bool is_closing);
  void send_log(std::string_view level, const std::string& text) const;

  LaneKind kind_;
  plugin::Services* services_;
  ipc::Child* child_;
  ipc::Board* board_;
  config::TrackerSettings settings_;
  Links links_;
  journal::RunFolder folder_;
  Backoff backoff_;
  Place place_;
  std::uint64_t delivered_seq_ = 0;  // ahead of place_ if the tracker buffers
  std::optional<EventSource> source_;
  std::optional<Tracker> tracker_;
  std::uint64_t refusals_ = 0;
  std::map<stoker_event_kind, int> refusals_in_a_row_;
  int upload_tries_ = 0;  // failed tries since the last successful upload
  static constexpr std::size_t largest_batch = 5000;
  std::size_t batch_limit_ = largest_batch;
  double open_time_ = 0;
  double next_poll_time_ = 0;
  std::atomic<std::uint64_t> finished_seq_ = 0;
  std::atomic<bool> is_pausing_ = false;
};

}  // namespace stoker::tracking
