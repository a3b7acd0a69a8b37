#include "host/tracking/lane.hpp"

#include <fmt/core.h>

#include "foundation/base/text.hpp"
#include "foundation/os/clock.hpp"

namespace stoker::tracking {
namespace {

using ipc::Undelivered;

constexpr double poll_seconds = 2;
// If this many metrics or log lines in a row are refused, the server is probably at fault.
constexpr int most_refusals_in_a_row = 50;
constexpr int most_tries_of_an_upload = 6;
constexpr std::size_t most_set_aside = 2000;

bool sets_status(std::int64_t kind) {
  return kind == STOKER_EVENT_START || kind == STOKER_EVENT_END;
}

Undelivered::Cure cure_of(const Failure& failure) {
  return failure.kind() == Failure::Kind::transient ? Undelivered::Cure::sync
                                                    : Undelivered::Cure::correct_and_sync;
}

}  // namespace

Lane::Lane(LaneKind kind, plugin::Services& services, config::TrackerSettings settings, Links links)
    : kind_(kind),
      services_(&services),
      child_(services.child),
      board_(&child_->board()),
      settings_(std::move(settings)),
      links_(std::move(links)),
      folder_(child_->job().run["folder"].text()),
      backoff_(settings_.flush_seconds) {}

Undelivered Lane::run() {
  while (true) {
    const bool is_closing = board_->journal_closed;
    try {
      if (work(is_closing)) {
        return retry_set_aside();
      }
    } catch (const std::exception& thrown) {
      if (const Failure failure = as_failure(thrown); !recover_from(failure, is_closing)) {
        return {failure.what(), cure_of(failure)};
      }
    }
  }
}

// Returns true once the journal is closed and has no more events.
bool Lane::work(bool is_closing) {
  const std::uint32_t change_count = board_->change_count;
  services_->thread_status->enter(ipc::Phase::delivering);
  if (!tracker_) {
    open();
  }
  // Poll before delivering, so that a batch which keeps failing doesn't hide an abort.
  if (kind_ == LaneKind::main && !is_closing && delivered_seq_ >= child_->job().first_seq) {
    poll();
  }
  const std::vector<const Event*> batch = source_->next_batch(batch_limit_, board_->journal_bytes);
  finished_seq_ = batch.empty() ? source_->last_read_seq() : batch.front()->after.seq - 1;
  if (!batch.empty()) {
    deliver(batch);
  } else if (!board_->journal_closed) {
    if (is_steady()) {
      note_success();
    }
    wait_for_news(*board_, *services_->thread_status, change_count, poll_seconds);
  }
  return batch.empty() && is_closing;
}

void Lane::open() {
  tracker_.emplace(settings_.use, *services_);
  open_time_ = os::steady_seconds();
  std::optional<Cursor>& cursor = *links_.cursor;
  if (!cursor) {
    cursor.emplace(folder_, settings_.name, settings_.use.plugin + " " + tracker_->destination(),
                   tracker_->has_upload_lane());
    if (cursor->was_damaged()) {
      send_log("warning", fmt::format("{}: {} is damaged, so everything is delivered again",
                                      settings_.use.table, cursor->path().string()));
    }
  }
  if (!source_) {
    place_ = cursor->place(kind_);
    delivered_seq_ = place_.position.seq;
    source_.emplace(folder_, place_.position, *services_->thread_status, kind_);
  }
  tracker_->open(child_->job().run, cursor->notes());
  if (kind_ == LaneKind::main) {
    store(place_.position);
    links_.after_open(*tracker_);
  }
}

void Lane::drop_instance() {
  if (tracker_ && tracker_->buffers_until_end()) {
    source_.reset();
  }
  tracker_.reset();
}

// Writes only if there is something new.
void Lane::store(const Position& position) {
  Cursor& cursor = **links_.cursor;
  const bool has_notes = kind_ == LaneKind::main && tracker_ && tracker_->notes() != cursor.notes();
  if (has_notes || position.seq != place_.position.seq ||
      position.events != place_.position.events) {
    cursor.store(kind_, {position, place_.set_aside}, has_notes ? tracker_->notes() : Value());
    place_.position = position;
  }
}

void Lane::poll() {
  tracker_->allow_stop_requests();
  if (const double now = os::steady_seconds(); now >= next_poll_time_) {
    next_poll_time_ = now + poll_seconds;
    tracker_->poll();
    store(place_.position);
  }
}

void Lane::hand_over(const std::vector<const Event*>& batch) {
  if (kind_ == LaneKind::uploads) {
    tracker_->upload(*batch.front());
  } else {
    tracker_->deliver(batch);
  }
}

void Lane::deliver(const std::vector<const Event*>& batch) {
  const Event& last = *batch.back();
  if (last.kind == STOKER_EVENT_END) {
    links_.before_end(last.after.seq);
  }
  try {
    hand_over(batch);
  } catch (const plugin::PluginFailure& failure) {
    if (!should_set_aside(last, failure)) {
      throw;
    }
    drop_instance();
    batch_limit_ = (batch.size() + 1) / 2;
    if (batch.size() == 1) {
      set_aside(last, failure);
    }
    return;
  }
  if (sets_status(last.kind)) {
    std::erase_if(place_.set_aside, [](const SetAside& each) { return sets_status(each.kind); });
  }
  const bool is_safe = !tracker_->buffers_until_end() || last.kind == STOKER_EVENT_END;
  store(is_safe ? last.after : place_.position);
  delivered_seq_ = last.after.seq;
  upload_tries_ = kind_ == LaneKind::uploads || !last.path.empty() ? 0 : upload_tries_;
  for (const Event* event : batch) {
    refusals_in_a_row_.erase(event->kind);
  }
  source_->drop(batch.size());
  batch_limit_ = std::min(2 * batch_limit_, largest_batch);
  if (is_safe || is_steady()) {
    child_->status().has_delivered = true;
    note_success();
  }
}

bool Lane::should_set_aside(const Event& event, const plugin::PluginFailure& failure) {
  // Uploads that have their own lane can wait there, and need not push older ones off the list.
  const bool is_full = kind_ == LaneKind::uploads && place_.set_aside.size() == most_set_aside;
  if (tracker_->buffers_until_end() || is_full) {
    return false;
  }
  const bool is_upload = kind_ == LaneKind::uploads || !event.path.empty();
  return failure.is_refusal() || (is_upload && (failure.kind() != Failure::Kind::transient ||
                                                ++upload_tries_ >= most_tries_of_an_upload));
}

void Lane::set_aside(const Event& event, const Failure& why) {
  constexpr std::uint64_t most_reported = 10;
  if (++refusals_ <= most_reported) {
    send_log(
        "warning",
        fmt::format("{}; '{}' of step {} (record {} of the journal) is set aside{}", why.what(),
                    event.name, event.step, event.after.seq,
                    refusals_ == most_reported ? ", and further ones will be in silence" : ""));
  }
  place_.set_aside.push_back({event.after, event.kind});
  if (place_.set_aside.size() > most_set_aside) {
    place_.set_aside.pop_front();
  }
  store(event.after);
  delivered_seq_ = event.after.seq;
  const bool is_suspect =
      goes_in_bulk(event) && ++refusals_in_a_row_[event.kind] == most_refusals_in_a_row;
  source_->drop(1);
  if (is_suspect) {
    refusals_in_a_row_.clear();
    throw failed(fmt::format("{}, and so with everything else", why.what()));
  }
}

// Events that fail again go to the back of the list, so that every event is retried eventually.
Undelivered Lane::retry_set_aside() {
  constexpr int most_failures_of_a_kind = 10;
  if (place_.set_aside.empty()) {
    return {};
  }
  std::map<std::int64_t, int> failures;
  std::deque<SetAside> left;
  std::deque<SetAside> failed_again;
  Undelivered worst;
  for (const SetAside& entry : place_.set_aside) {
    if (failures[entry.kind] == most_failures_of_a_kind) {
      left.push_back(entry);
    } else if (const std::optional<plugin::PluginFailure> failure = try_again(entry)) {
      ++failures[entry.kind];
      failed_again.push_back(entry);
      worst.add(
          {failure->what(), failure->is_refusal() ? Undelivered::Cure::none : cure_of(*failure)});
    }
  }
  left.insert(left.end(), failed_again.begin(), failed_again.end());
  place_.set_aside = left;
  (*links_.cursor)->store(kind_, place_);
  store(place_.position);
  if (!left.empty()) {
    worst.reason = fmt::format("its server has not taken {}: {}",
                               counted(left.size(), kind_ == LaneKind::main ? "record" : "upload"),
                               worst.reason);
  }
  return worst;
}

std::optional<plugin::PluginFailure> Lane::try_again(const SetAside& entry) {
  services_->thread_status->advance();
  if (!tracker_) {
    open();
  }
  const Position& after = entry.after;
  EventSource source(folder_, {after.offset, after.seq, after.events - 1, after.step},
                     *services_->thread_status, kind_);
  const std::vector<const Event*> batch = source.next_batch(1, board_->journal_bytes);
  try {
    // The record may give other events by now, for example if a checkpoint has been removed.
    if (!batch.empty() && batch.front()->after.seq == after.seq &&
        batch.front()->kind == entry.kind) {
      hand_over(batch);
    }
    return std::nullopt;
  } catch (const plugin::PluginFailure& failure) {
    drop_instance();
    return failure;
  }
}

// A tracker that buffers takes events even if it can't send them, and fails a little later.
bool Lane::is_steady() const {
  constexpr double proving_seconds = 60;
  return !tracker_->buffers_until_end() || os::steady_seconds() > open_time_ + proving_seconds;
}

void Lane::note_success() {
  if (backoff_.end_series()) {
    send_log("info", settings_.use.table + " is delivering again");
  }
}

// Waits before the next try. Returns false if the tracker should give up.
bool Lane::recover_from(const Failure& failure, bool is_closing) {
  drop_instance();
  const std::optional<Backoff::Pause> pause =
      backoff_.after(failure, is_closing, services_->retry_after_seconds.exchange(0));
  // The main lane warns of an outage, and an upload that keeps failing is reported when set aside.
  if (pause && kind_ == LaneKind::main && backoff_.should_warn(failure)) {
    Value warning = ipc::log_record(
        "warning", fmt::format("{}. Nothing is lost: it will be tried again", failure.what()));
    warning.set("problem", failure.what());
    child_->send(ipc::JournalRecord{warning});
  }
  is_pausing_ = true;
  while (pause) {
    const std::uint32_t change_count = board_->change_count;
    // When the run ends, retry as soon as the server allows.
    const double until = board_->journal_closed == is_closing ? pause->until : pause->earliest;
    if (os::steady_seconds() >= until) {
      is_pausing_ = false;
      return true;
    }
    wait_for_news(*board_, *services_->thread_status, change_count,
                  std::min(until - os::steady_seconds(), 1.0));
  }
  return false;
}

void Lane::send_log(std::string_view level, const std::string& text) const {
  child_->record(ipc::log_record(level, text));
  child_->channel().flush();
}

}  // namespace stoker::tracking
