#include "host/tracking/events.hpp"

#include <fmt/core.h>

#include <bit>

#include "config/toml_writer.hpp"
#include "foundation/base/checksum.hpp"
#include "foundation/base/text.hpp"
#include "storage/journal/output.hpp"
#include "storage/journal/record_text.hpp"

namespace stoker::tracking {
namespace {

std::uint64_t point_key(const std::string& name, std::uint64_t step) {
  return stoker_random_derive(hash_bytes(name), step);
}

// Servers take no lists or tables as hyperparameters.
Value as_scalars(const Value& settings) {
  Value scalars = Value::table();
  for (const auto& [key, value] : settings.entries()) {
    const bool is_compound = value.is(Value::Type::list) || value.is(Value::Type::table);
    scalars.set(key, is_compound ? config::toml_value(value) : value);
  }
  return scalars;
}

Event start_event(const Value& config) {
  return {.kind = STOKER_EVENT_START,
          .name = "config",
          .text = config["toml"].text(),
          .settings = as_scalars(config["settings"])};
}

// Trackers take settings from a START, so the latest one comes again with these added.
std::vector<Event> hyperparameter_events(const Value& record, const journal::RunFolder& folder,
                                         std::uint64_t offset) {
  std::vector<Event> events;
  journal::Reader earlier(folder.events());
  earlier.read_up_to(offset);
  while (std::optional<Value> config = earlier.next("config")) {
    for (const auto& [key, value] : record["values"].entries()) {
      config->slot("settings").set(key, value);
    }
    events = {start_event(*config)};
  }
  return events;
}

std::vector<Event> incident_events(const Value& record, const journal::RunFolder& folder) {
  const std::string text = record["verdict"].text() + "; " + record["consequence"].text();
  std::vector<Event> events{{STOKER_EVENT_LOG, "warning", text}};
  // A tracker's own incident doesn't affect training, so it raises no alert.
  if (record["role"] != Value("tracker")) {
    events.push_back({STOKER_EVENT_ALERT, record["kind"].text(), text});
  }
  if (record.has("report")) {
    const std::string& name = record["report"].text();
    events.push_back({STOKER_EVENT_FILE, "incidents/" + name, "", folder.incidents() / name});
  }
  return events;
}

Event model_event(const Value& end, const journal::RunFolder& folder) {
  const bool has_best = end.has("best");
  const std::string checkpoint = (has_best ? end["best"] : end)["checkpoint"].text_or("");
  const os::Path weights = folder.checkpoints() / checkpoint / "model.safetensors";
  // If the run has been extended since, these weights may have been removed. An event without a
  // kind is never delivered, but keeps the numbers of the record's other events.
  if (!os::exists(weights)) {
    return {};
  }
  return {.kind = STOKER_EVENT_MODEL,
          .name = has_best ? "best" : "last",
          .path = weights,
          .step = parse_count(checkpoint.substr(checkpoint.find('-') + 1)).value_or(0)};
}

std::vector<Event> end_events(const Value& record, const journal::RunFolder& folder) {
  std::vector<Event> events;
  const std::string& state = record["state"].text();
  const std::string reason = record["reason"].text_or("");
  if (state == "completed") {
    events.push_back(model_event(record, folder));
  }
  std::string text = fmt::format("{} at step {}{}", state, record["step"].count(),
                                 reason.empty() ? "" : ": " + reason);
  if (!record["metrics"].entries().empty()) {
    text += "\nresult: " + journal::metrics_text(record["metrics"]);
  }
  if (const Value& best = record["best"]; !best.is_null()) {
    text +=
        fmt::format("\nbest: {} ({})", best["checkpoint"].text(),
                    journal::metrics_text(Value::table({{best["metric"].text(), best["value"]}})));
  }
  events.push_back({STOKER_EVENT_LOG, state == "failed" ? "error" : "info", text});
  events.push_back({STOKER_EVENT_END, state, reason});
  return events;
}

// A progress bar draws its line again and again, and only the last drawing is of interest.
std::string without_redraws(std::string_view output) {
  std::vector<std::string> lines = split(output, '\n');
  for (std::string& line : lines) {
    line.erase(line.find_last_not_of('\r') + 1);
    line.erase(0, line.rfind('\r') + 1);
  }
  return join(lines, "\n");
}

}  // namespace

EventSource::EventSource(journal::RunFolder folder, const Position& from,
                         ipc::ThreadStatus& thread_status, LaneKind lane)
    : thread_status_(&thread_status),
      lane_(lane),
      folder_(std::move(folder)),
      reader_(folder_.events()),
      from_(from),
      position_(from) {
  // If the journal has been truncated or repaired, the offset is stale, so search by `seq`.
  reader_.seek(from.offset);
  const std::optional<Value> first = reader_.next();
  reader_.seek(first && (*first)["seq"] == Value(from.seq) ? from.offset : 0);
  remember_replayed_metrics();
}

std::vector<const Event*> EventSource::next_batch(std::size_t most, std::uint64_t bytes) {
  constexpr std::size_t most_text_bytes = 1U << 20U;
  reader_.read_up_to(bytes);
  std::vector<const Event*> batch;
  for (std::size_t text_bytes = 0; batch.size() < most && text_bytes < most_text_bytes;) {
    if (batch.size() == waiting_.size()) {
      if (!read_record()) {
        break;
      }
      continue;
    }
    const Event& event = waiting_[batch.size()];
    if (!batch.empty() && !(goes_in_bulk(event) && goes_in_bulk(*batch.front()))) {
      break;
    }
    batch.push_back(&event);
    text_bytes += event.text.size();
  }
  return batch;
}

void EventSource::drop(std::size_t count) {
  waiting_.erase(waiting_.begin(), waiting_.begin() + static_cast<std::ptrdiff_t>(count));
}

bool EventSource::read_record() {
  thread_status_->advance();
  const std::optional<Value> record = reader_.next();
  if (!record) {
    return false;
  }
  const std::uint64_t seq = (*record)["seq"].count();
  if (seq < from_.seq) {
    return true;
  }
  position_.offset = reader_.record_offset();
  position_.seq = seq;
  position_.events = 0;
  position_.step = (*record)["step"].count_or(position_.step);
  for (Event& event : events_of(*record)) {
    const bool is_new = ++position_.events > from_.events || seq > from_.seq;
    if (is_new && (lane_ == LaneKind::main ? event.kind != 0 : may_upload(event.kind))) {
      event.time = (*record)["time"].real();
      event.step = event.kind == STOKER_EVENT_MODEL ? event.step : position_.step;
      event.after = position_;
      waiting_.push_back(std::move(event));
    }
  }
  return true;
}

std::vector<Event> EventSource::metric_events(const Value& record) {
  if (record["type"] == Value("metrics") && position_.step > last_replayed_step_ &&
      !replayed_.empty()) {
    replayed_ = {};
  }
  std::vector<Event> events;
  for (const auto& [name, value] : record["values"].entries()) {
    events.push_back({STOKER_EVENT_METRIC, name, "", "", value.real(),
                      is_repeat(name, position_.step, value.real())});
  }
  if (std::string evaluation = journal::record_text(record); !evaluation.empty()) {
    events.push_back({STOKER_EVENT_LOG, "info", std::move(evaluation)});
  }
  return events;
}

std::vector<Event> EventSource::events_of(const Value& record) {
  constexpr double progress_seconds = 30;
  const std::string& type = record["type"].text();
  std::vector<Event> events;
  if (type == "metrics" || type == "readings") {
    events = metric_events(record);
  } else if (type == "progress") {
    // A script prints its own progress.
    if (const double time = record["time"].real();
        time >= last_progress_time_ + progress_seconds && !journal::is_scripts_progress(record)) {
      last_progress_time_ = time;
      events.push_back({STOKER_EVENT_LOG, "info", journal::progress_text(record)});
    }
  } else if (type == "log") {
    events.push_back({STOKER_EVENT_LOG, record["level"].text(), record["text"].text()});
    if (record.has("alert")) {
      events.push_back({STOKER_EVENT_ALERT, record["alert"].text(), record["text"].text()});
    }
  } else if (std::optional<std::string> output = journal::output_in(record, folder_)) {
    events.push_back({STOKER_EVENT_LOG, "output", without_redraws(*output)});
  } else if (type == "skipped") {
    events.push_back({STOKER_EVENT_LOG, "warning", "skipped: " + record["reason"].text()});
  } else if (type == "text") {
    events.push_back({STOKER_EVENT_TEXT, record["name"].text(), record["text"].text()});
  } else if (type == "image" || type == "file") {
    events.push_back({.kind = type == "image" ? STOKER_EVENT_IMAGE : STOKER_EVENT_FILE,
                      .name = record["name"].text(),
                      .path = folder_.path() / record["file"].text(),
                      .width = static_cast<std::uint32_t>(record["width"].count_or(0)),
                      .height = static_cast<std::uint32_t>(record["height"].count_or(0))});
  } else if (type == "config") {
    events.push_back(start_event(record));
  } else if (type == "hyperparameters") {
    events = hyperparameter_events(record, folder_, position_.offset);
  } else if (type == "rewind" || type == "resume") {
    position_.rewind_offset = position_.offset;
    position_.rewind_step = position_.step;
    remember_replayed_metrics();
    // A script's values may be under steps of its own, which a rewind would erase.
    if (type == "rewind") {
      events.push_back({STOKER_EVENT_REWIND});
    }
  } else if (type == "incident") {
    events = incident_events(record, folder_);
  } else if (type == "end") {
    events = end_events(record, folder_);
  }
  return events;
}

void EventSource::remember_replayed_metrics() {
  replayed_ = {};
  last_replayed_step_ = 0;
  journal::Reader earlier(folder_.events());
  earlier.read_up_to(position_.rewind_offset);
  while (const std::optional<Value> record = earlier.next("metrics")) {
    thread_status_->advance();
    // Include the rewind's own step, since its evaluation may be repeated.
    if (const std::uint64_t step = (*record)["step"].count(); step >= position_.rewind_step) {
      last_replayed_step_ = std::max(last_replayed_step_, step);
      for (const auto& [name, value] : (*record)["values"].entries()) {
        replayed_[point_key(name, step)] = value.real();
      }
    }
  }
}

bool EventSource::is_repeat(const std::string& name, std::uint64_t step, double value) const {
  const auto before = replayed_.empty() ? replayed_.end() : replayed_.find(point_key(name, step));
  return before != replayed_.end() &&
         std::bit_cast<std::uint64_t>(before->second) == std::bit_cast<std::uint64_t>(value);
}

}  // namespace stoker::tracking
