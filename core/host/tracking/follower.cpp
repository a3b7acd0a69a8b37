#include "host/tracking/follower.hpp"

#include <sys/resource.h>

#include <chrono>
#include <future>

#include "foundation/os/clock.hpp"
#include "foundation/os/signals.hpp"
#include "host/plugin/relay.hpp"
#include "host/tracking/lane.hpp"

namespace stoker::tracking {
namespace {

using namespace std::chrono_literals;

// Runs a tracker's second lane on a thread of its own. The watchdog sees only the main thread.
class Uploads {
 public:
  Uploads(const plugin::Services& main, const config::TrackerSettings& settings,
          std::optional<Cursor>& cursor)
      : main_status_(main.thread_status),
        services_(*main.child, main.child->job(), plugin::Cache::Role::reader),
        lane_(LaneKind::uploads, services_, settings, {&cursor}),
        task_([this] { return lane_.run(); }),
        result_(task_.get_future()) {
    services_.thread_status = &status_;
    services_.started = main.started;
    thread_ = os::start_helper_thread("stoker-uploads", [this] { task_(); });
  }

  void wait_for(std::uint64_t seq, double seconds) const {
    const double deadline = os::steady_seconds() + seconds;
    while (os::steady_seconds() < deadline && lane_.is_busy_up_to(seq)) {
      main_status_->advance();
      std::this_thread::sleep_for(5ms);
    }
  }

  ipc::Undelivered finish() {
    main_status_->enter(ipc::Phase::delivering);
    for (std::uint64_t seen = 0; result_.wait_for(100ms) != std::future_status::ready;) {
      if (const std::uint64_t progress = status_.progress();
          std::exchange(seen, progress) != progress) {
        main_status_->advance();
      }
    }
    thread_.join();
    return result_.get();
  }

 private:
  ipc::ThreadStatus status_{};
  ipc::ThreadStatus* main_status_;
  plugin::Services services_;
  Lane lane_;
  std::packaged_task<ipc::Undelivered()> task_;
  std::future<ipc::Undelivered> result_;
  std::thread thread_;
};

}  // namespace

void run_tracker(ipc::Child& child) {
  constexpr int behind_training = 10;
  ::setpriority(PRIO_PROCESS, 0, ::getpriority(PRIO_PROCESS, 0) + behind_training);
  const config::TrackerSettings settings =
      config::trackers_of(child.job().config).at(child.number());
  plugin::Services services(child, child.job(), plugin::Cache::Role::reader);
  std::optional<Cursor> cursor;
  std::optional<Uploads> uploads;
  const auto start_uploads = [&](const Tracker& tracker) {
    if (tracker.has_upload_lane() && !uploads) {
      uploads.emplace(services, settings, cursor);
    }
  };
  // Whoever sees that a run has completed expects its files, but the state must not wait for long.
  const auto wait_for_uploads = [&](std::uint64_t seq) {
    constexpr double longest_wait_seconds = 10;
    if (uploads) {
      uploads->wait_for(seq, std::min(settings.flush_seconds / 3, longest_wait_seconds));
    }
  };
  Lane main(LaneKind::main, services, settings, {&cursor, start_uploads, wait_for_uploads});
  ipc::Undelivered undelivered = main.run();
  if (uploads) {
    undelivered.add(uploads->finish());
  }
  child.send(undelivered);
  plugin::Relay::of_this_process().shut_down();
}

}  // namespace stoker::tracking
