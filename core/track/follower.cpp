#include "track/follower.hpp"

#include <fmt/core.h>
#include <sys/resource.h>

#include <cmath>
#include <random>

#include "os/clock.hpp"
#include "plugin/relay.hpp"
#include "track/tracker.hpp"

namespace stoker::track {
namespace {

constexpr std::size_t largest_batch = 5000;
constexpr double poll_seconds = 2;
// So many in a row are the server's fault, not the events'.
constexpr std::size_t most_refusals_in_a_row = 50;

class Follower {
 public:
  explicit Follower(link::Child& child)
      : child_(&child),
        board_(&child.board()),
        settings_(config::trackers_of(child.job()["config"]).at(child.number())),
        services_(child, child.job(), plugin::Cache::Role::reader),
        folder_(child.job()["run"]["folder"].text()) {}

  // Returns what keeps it from delivering everything, or "".
  std::string run() {
    while (true) {
      const bool is_closing = board_->journal_closed;
      try {
        if (work(is_closing)) {
          return "";
        }
      } catch (const Failure& failure) {
        if (!recover_from(failure, is_closing)) {
          return failure.what();
        }
      }
    }
  }

 private:
  // True once all is delivered.
  bool work(bool is_closing) {
    const std::uint32_t news = board_->news;
    services_.post->enter(link::Phase::delivering);
    if (!tracker_) {
      open();
    }
    const std::vector<const Event*> batch =
        source_->next_batch(batch_limit_, board_->journal_bytes);
    if (!batch.empty()) {
      deliver(batch);
    } else if (is_closing) {
      commit(delivered_);
      return true;
    }
    const double now = os::steady_seconds();
    if (!is_closing && now >= next_poll_time_ &&
        delivered_.seq >= child_->job()["first_seq"].count()) {
      next_poll_time_ = now + poll_seconds;
      tracker_->poll();
      if (refusals_.empty() && tracker_->notes() != cursor_->notes()) {
        commit(delivered_);
      }
    }
    if (batch.empty() && !board_->journal_closed) {
      note_success();
      rest(news, poll_seconds);
    }
    return false;
  }

  void open() {
    tracker_.emplace(settings_.use, services_);
    if (!cursor_) {
      cursor_.emplace(folder_, settings_.name,
                      settings_.use.plugin + " " + tracker_->destination());
      if (cursor_->was_damaged()) {
        say("warning", fmt::format("{}: {} is damaged, so everything is delivered again",
                                   settings_.use.table, cursor_->path().string()));
      }
    }
    if (!source_) {
      delivered_ = cursor_->position();
      source_.emplace(folder_, delivered_);
    }
    tracker_->open(child_->job()["run"], cursor_->notes());
    if (tracker_->notes() != cursor_->notes()) {
      cursor_->store(cursor_->position(), tracker_->notes());
    }
  }

  void deliver(const std::vector<const Event*>& batch) {
    const Position after = batch.back()->after;
    try {
      tracker_->deliver(batch);
    } catch (const plugin::PluginFailure& failure) {
      if (!failure.is_refusal()) {
        throw;
      }
      narrow_down(batch, failure);
      return;
    }
    commit(after);
    child_->seat().has_delivered = true;
    source_->drop(batch.size());
    batch_limit_ = std::min(2 * batch_limit_, largest_batch);
    note_success();
  }

  void narrow_down(const std::vector<const Event*>& batch, const Failure& refusal) {
    tracker_.reset();
    batch_limit_ = (batch.size() + 1) / 2;
    if (batch.size() == 1) {
      const Event& event = *batch.front();
      refusals_.push_back(fmt::format("{}; '{}' of step {} (record {} of the journal) is left out",
                                      refusal.what(), event.name, event.step, event.after.seq));
      delivered_ = event.after;
      source_->drop(1);
    }
    if (refusals_.size() == most_refusals_in_a_row) {
      refusals_.clear();
      source_.reset();
      throw failed(fmt::format("{}, and so with everything else", refusal.what()));
    }
    open();
  }

  // Refused events are given up only now that the server has shown that it takes others.
  void commit(const Position& position) {
    constexpr std::uint64_t most_reported = 10;
    if (!refusals_.empty() || position.seq != cursor_->position().seq ||
        position.events != cursor_->position().events || tracker_->notes() != cursor_->notes()) {
      cursor_->store(position, tracker_->notes());
    }
    delivered_ = position;
    for (const std::string& text : std::exchange(refusals_, {})) {
      if (++refused_ <= most_reported) {
        say("warning",
            text + (refused_ == most_reported ? "; further ones will not be reported" : ""));
      }
    }
  }

  void note_success() {
    if (failures_ > 0 && has_warned_) {
      say("info", settings_.use.table + " is delivering again");
    }
    failures_ = 0;
    has_warned_ = false;
    failing_since_.reset();
  }

  // False if it is no use to go on.
  bool recover_from(const Failure& failure, bool is_closing) {
    constexpr double longest_pause_seconds = 30;
    tracker_.reset();
    const bool is_transient = failure.kind() == Failure::Kind::transient;
    const double now = os::steady_seconds();
    failing_since_ = is_closing ? failing_since_.value_or(now) : std::optional<double>();
    if (is_closing && (!is_transient || now - *failing_since_ >= settings_.flush_seconds)) {
      return false;
    }
    // One hiccup is not worth a line.
    if ((++failures_ > 1 || !is_transient) && !std::exchange(has_warned_, true)) {
      Value warning = link::log_record(
          "warning", fmt::format("{}. Nothing is lost: it will be tried again", failure.what()));
      warning.set("problem", failure.what());
      child_->channel().send(warning);
    }
    const double pause = is_transient ? std::min(std::ldexp(0.1, std::min(failures_, 10)),
                                                 is_closing ? 2 : longest_pause_seconds)
                                      : longest_pause_seconds;
    // With jitter, so that the runs of a sweep don't come back together.
    const double retry_time = now + pause * std::uniform_real_distribution(0.5, 1.0)(random_);
    const double earliest = now + services_.retry_after_seconds.exchange(0);
    if (is_closing && earliest - *failing_since_ > settings_.flush_seconds) {
      return false;
    }
    while (true) {
      const std::uint32_t news = board_->news;
      // The run's end is worth a try at once.
      const double until =
          board_->journal_closed == is_closing ? std::max(retry_time, earliest) : earliest;
      if (os::steady_seconds() >= until) {
        return true;
      }
      rest(news, std::min(until - os::steady_seconds(), 1.0));
    }
  }

  void rest(std::uint32_t news, double seconds) const {
    services_.post->enter(link::Phase::idle);
    const auto nanoseconds = static_cast<long>(std::max(seconds, 0.0) * 1e9);
    const timespec timeout{nanoseconds / 1'000'000'000, nanoseconds % 1'000'000'000};
    os::futex_wait(board_->news, news, &timeout);
  }

  void say(std::string_view level, const std::string& text) const {
    child_->record(link::log_record(level, text));
    child_->channel().flush();
  }

  link::Child* child_;
  link::Board* board_;
  config::TrackerSettings settings_;
  plugin::Services services_;
  journal::RunFolder folder_;
  std::optional<Cursor> cursor_;
  std::optional<EventSource> source_;
  std::optional<Tracker> tracker_;
  Position delivered_;  // ahead of the cursor by the refusals
  std::vector<std::string> refusals_;
  std::uint64_t refused_ = 0;
  std::size_t batch_limit_ = largest_batch;
  double next_poll_time_ = 0;
  int failures_ = 0;
  bool has_warned_ = false;
  std::optional<double> failing_since_;  // and since the journal was closed
  std::minstd_rand random_{std::random_device()()};
};

}  // namespace

void run_tracker(link::Child& child) {
  constexpr int behind_training = 10;
  ::setpriority(PRIO_PROCESS, 0, ::getpriority(PRIO_PROCESS, 0) + behind_training);
  Follower follower(child);
  child.channel().send(Value::table({{"type", "finished"}, {"text", follower.run()}}));
  plugin::Relay::of_this_process().shut_down();
}

}  // namespace stoker::track
