#pragma once

#include <span>
#include <string>

#include "host/plugin/instance.hpp"
#include "host/tracking/events.hpp"

namespace stoker::tracking {

// One instance of a tracker plugin.
class Tracker {
 public:
  Tracker(const config::PluginUse& use, plugin::Services& services);

  std::string destination();
  std::string check();
  // Returns "" if the tracker has no agents. stoker/internal/tracking.h has the contract.
  std::string fetch_clone();

  bool has_upload_lane() const { return api_.upload != nullptr; }
  bool buffers_until_end() const { return api_.buffers_until_end != 0; }

  // `run` holds the contents of run.json, and the key "folder".
  void open(const Value& run, Value notes);
  void deliver(std::span<const Event* const> events);
  void upload(const Event& event);
  void poll();
  // Stop requests are ignored before this call, since they would concern an earlier launch.
  void allow_stop_requests() { may_stop_ = true; }

  const Value& notes() const { return notes_; }

 private:
  struct RunView : stoker_tracked_run {
    Tracker* owner;
  };

  ipc::Child* child_;
  Value run_;
  Value notes_;
  bool may_stop_ = false;
  RunView view_{};
  plugin::Instance instance_;  // must be destroyed before the members that it points to
  stoker_tracker_api api_;
};

}  // namespace stoker::tracking
