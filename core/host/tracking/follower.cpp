#include "host/tracking/follower.hpp"

#include <fmt/core.h>
#include <sys/resource.h>

#include <cmath>
#include <cstdint>
#include <map>
#include <random>

#include "foundation/base/text.hpp"
#include "foundation/os/clock.hpp"
#include "host/plugin/relay.hpp"
#include "host/tracking/tracker.hpp"

namespace stoker::tracking {
namespace {

constexpr std::size_t largest_batch = 5000;
constexpr double poll_seconds = 2;
// If this many metrics or log lines in a row are refused, the server is probably at fault.
constexpr int most_refusals_in_a_row = 50;
constexpr int most_tries_of_an_upload = 6;
constexpr std::size_t most_set_aside = 2000;

bool is_upload(const Event& event) { return !event.path.empty(); }
bool sets_status(std::int64_t kind) {
  return kind == STOKER_EVENT_START || kind == STOKER_EVENT_END;
}

class Follower {
 public:
  explicit Follower(ipc::Child& child)
      : child_(&child),
        board_(&child.board()),
        settings_(config::trackers_of(child.job().config).at(child.number())),
        services_(child, child.job(), plugin::Cache::Role::reader),
        folder_(child.job().run["folder"].text()) {}

  // Returns why some events could not be delivered, or "".
  std::string run() {
    while (true) {
      const bool is_closing = board_->journal_closed;
      try {
        if (work(is_closing)) {
          const std::size_t left = cursor_->set_aside().size();
          return left == 0 ? "" : "its server has not taken " + counted(left, "record");
        }
      } catch (const Failure& failure) {
        if (!recover_from(failure, is_closing)) {
          return failure.what();
        }
      }
    }
  }

 private:
  // Returns true once the journal is closed and nothing is left to deliver.
  bool work(bool is_closing) {
    const std::uint32_t change_count = board_->change_count;
    services_.thread_status->enter(ipc::Phase::delivering);
    if (!tracker_) {
      open();
    }
    // Poll before delivering, so that a batch which keeps failing doesn't hide an abort.
    if (!is_closing && cursor_->position().seq >= child_->job().first_seq) {
      poll();
    }
    const std::vector<const Event*> batch =
        source_->next_batch(batch_limit_, board_->journal_bytes);
    if (!batch.empty()) {
      deliver(batch);
    } else if (is_closing) {
      retry_set_aside();
      return true;
    } else if (!board_->journal_closed) {
      note_success();
      wait_for_news(change_count, poll_seconds);
    }
    return false;
  }

  void open() {
    tracker_.emplace(settings_.use, services_);
    if (!cursor_) {
      cursor_.emplace(folder_, settings_.name,
                      settings_.use.plugin + " " + tracker_->destination());
      if (cursor_->was_damaged()) {
        send_log("warning", fmt::format("{}: {} is damaged, so everything is delivered again",
                                        settings_.use.table, cursor_->path().string()));
      }
    }
    if (!source_) {
      source_.emplace(folder_, cursor_->position(), *services_.thread_status);
    }
    tracker_->open(child_->job().run, cursor_->notes());
    store_notes();
  }

  void store_notes() {
    if (tracker_->notes() != cursor_->notes()) {
      cursor_->store(cursor_->position(), tracker_->notes());
    }
  }

  void poll() {
    tracker_->allow_stop_requests();
    if (const double now = os::steady_seconds(); now >= next_poll_time_) {
      next_poll_time_ = now + poll_seconds;
      tracker_->poll();
      store_notes();
    }
  }

  void deliver(const std::vector<const Event*>& batch) {
    const Event& last = *batch.back();
    try {
      tracker_->deliver(batch);
    } catch (const plugin::PluginFailure& failure) {
      // A file server that is down must not hold up the metrics that follow the upload.
      const bool is_hopeless = is_upload(last) && failure.kind() == Failure::Kind::transient &&
                               ++upload_tries_ >= most_tries_of_an_upload;
      if (!failure.is_refusal() && !is_hopeless) {
        throw;
      }
      tracker_.reset();
      batch_limit_ = (batch.size() + 1) / 2;
      if (batch.size() == 1) {
        set_aside(last, failure);
      }
      return;
    }
    if (sets_status(last.kind)) {
      std::erase_if(cursor_->set_aside(),
                    [](const SetAside& each) { return sets_status(each.kind); });
    }
    cursor_->store(last.after, tracker_->notes());
    upload_tries_ = is_upload(last) ? 0 : upload_tries_;
    source_->drop(batch.size());
    batch_limit_ = std::min(2 * batch_limit_, largest_batch);
    refusals_in_a_row_ = 0;
    child_->status().has_delivered = true;
    note_success();
  }

  void set_aside(const Event& event, const Failure& why) {
    constexpr std::uint64_t most_reported = 10;
    if (++refusals_ <= most_reported) {
      send_log(
          "warning",
          fmt::format("{}; '{}' of step {} (record {} of the journal) is set aside{}", why.what(),
                      event.name, event.step, event.after.seq,
                      refusals_ == most_reported ? ", and further ones will be in silence" : ""));
    }
    std::deque<SetAside>& list = cursor_->set_aside();
    list.push_back({event.after, event.kind});
    if (list.size() > most_set_aside) {
      list.pop_front();
    }
    cursor_->store(event.after, cursor_->notes());
    const bool is_suspect = goes_in_bulk(event) && ++refusals_in_a_row_ == most_refusals_in_a_row;
    source_->drop(1);
    if (is_suspect) {
      refusals_in_a_row_ = 0;
      throw failed(fmt::format("{}, and so with everything else", why.what()));
    }
  }

  // Events that fail again go to the back of the list, so that every event is retried eventually.
  void retry_set_aside() {
    constexpr int most_failures_of_a_kind = 10;
    std::map<std::int64_t, int> failures;
    std::deque<SetAside> untried;
    std::deque<SetAside> failed_again;
    for (const SetAside& entry : cursor_->set_aside()) {
      if (failures[entry.kind] == most_failures_of_a_kind) {
        untried.push_back(entry);
      } else if (!try_again(entry)) {
        ++failures[entry.kind];
        failed_again.push_back(entry);
      }
    }
    if (!cursor_->set_aside().empty()) {
      untried.insert(untried.end(), failed_again.begin(), failed_again.end());
      cursor_->set_aside() = untried;
      cursor_->store(cursor_->position(), tracker_ ? tracker_->notes() : cursor_->notes());
    }
  }

  bool try_again(const SetAside& entry) {
    services_.thread_status->advance();
    if (!tracker_) {
      open();
    }
    const Position& after = entry.after;
    EventSource source(folder_, {after.offset, after.seq, after.events - 1, after.step},
                       *services_.thread_status);
    const std::vector<const Event*> batch = source.next_batch(1, board_->journal_bytes);
    try {
      // The record may give other events by now, for example if a checkpoint has been removed.
      if (!batch.empty() && batch.front()->after.seq == after.seq &&
          batch.front()->kind == entry.kind) {
        tracker_->deliver(batch);
      }
      return true;
    } catch (const plugin::PluginFailure&) {
      tracker_.reset();
      return false;
    }
  }

  void note_success() {
    if (failures_ > 0 && has_warned_) {
      send_log("info", settings_.use.table + " is delivering again");
    }
    failures_ = 0;
    has_warned_ = false;
    failing_since_.reset();
  }

  // Waits before the next try. Returns false if the tracker should give up.
  bool recover_from(const Failure& failure, bool is_closing) {
    constexpr double longest_pause_seconds = 30;
    tracker_.reset();
    const bool is_transient = failure.kind() == Failure::Kind::transient;
    const double now = os::steady_seconds();
    failing_since_ = is_closing ? failing_since_.value_or(now) : std::optional<double>();
    if (is_closing && (!is_transient || now - *failing_since_ >= settings_.flush_seconds)) {
      return false;
    }
    // A single transient failure gets no warning.
    if ((++failures_ > 1 || !is_transient) && !std::exchange(has_warned_, true)) {
      Value warning = ipc::log_record(
          "warning", fmt::format("{}. Nothing is lost: it will be tried again", failure.what()));
      warning.set("problem", failure.what());
      child_->send(ipc::JournalRecord{warning});
    }
    const double pause = is_transient ? std::min(std::ldexp(0.1, std::min(failures_, 10)),
                                                 is_closing ? 2 : longest_pause_seconds)
                                      : longest_pause_seconds;
    // Add jitter, so that the runs of a sweep don't all retry at once.
    const double retry_time = now + pause * std::uniform_real_distribution(0.5, 1.0)(random_);
    const double earliest =
        now + std::min(services_.retry_after_seconds.exchange(0), 20 * longest_pause_seconds);
    if (is_closing && earliest - *failing_since_ > settings_.flush_seconds) {
      return false;
    }
    while (true) {
      const std::uint32_t change_count = board_->change_count;
      // When the run ends, retry as soon as the server allows.
      const double until =
          board_->journal_closed == is_closing ? std::max(retry_time, earliest) : earliest;
      if (os::steady_seconds() >= until) {
        return true;
      }
      wait_for_news(change_count, std::min(until - os::steady_seconds(), 1.0));
    }
  }

  void wait_for_news(std::uint32_t change_count, double seconds) const {
    services_.thread_status->enter(ipc::Phase::idle);
    const auto nanoseconds = static_cast<long>(std::max(seconds, 0.0) * 1e9);
    const timespec timeout{nanoseconds / 1'000'000'000, nanoseconds % 1'000'000'000};
    os::futex_wait(board_->change_count, change_count, &timeout);
  }

  void send_log(std::string_view level, const std::string& text) const {
    child_->record(ipc::log_record(level, text));
    child_->channel().flush();
  }

  ipc::Child* child_;
  ipc::Board* board_;
  config::TrackerSettings settings_;
  plugin::Services services_;
  journal::RunFolder folder_;
  std::optional<Cursor> cursor_;
  std::optional<EventSource> source_;
  std::optional<Tracker> tracker_;
  std::uint64_t refusals_ = 0;
  int refusals_in_a_row_ = 0;
  int upload_tries_ = 0;  // failed tries since the last successful upload
  std::size_t batch_limit_ = largest_batch;
  double next_poll_time_ = 0;
  int failures_ = 0;
  bool has_warned_ = false;
  std::optional<double> failing_since_;  // counts only after the journal is closed
  std::minstd_rand random_{std::random_device()()};
};

}  // namespace

void run_tracker(ipc::Child& child) {
  constexpr int behind_training = 10;
  ::setpriority(PRIO_PROCESS, 0, ::getpriority(PRIO_PROCESS, 0) + behind_training);
  Follower follower(child);
  child.send(ipc::Finished{.reason = follower.run()});
  plugin::Relay::of_this_process().shut_down();
}

}  // namespace stoker::tracking
