#include "host/tracking/tracker.hpp"

#include <stoker/internal/tracking.h>

#include <optional>

namespace stoker::tracking {
namespace {

// The result points into `event` and `settings`.
stoker_event raw_event(const Event& event, std::optional<plugin::ValueView>& settings) {
  return {sizeof(stoker_event),
          event.kind,
          event.is_repeat ? std::uint32_t{STOKER_EVENT_IS_REPEAT} : 0,
          event.after.seq,
          event.time,
          event.step,
          event.name.c_str(),
          event.value,
          event.text.c_str(),
          event.path.c_str(),
          event.width,
          event.height,
          event.settings.is_null() ? nullptr : settings.emplace(event.settings).raw()};
}

}  // namespace

Tracker::Tracker(const config::PluginUse& use, plugin::Services& services)
    : child_(services.child),
      instance_(use, services, 1, nullptr),
      api_(instance_.api<stoker_tracker_api>()) {
  if (api_.deliver == nullptr) {
    throw instance_.failure(Failure::Kind::input, "it lacks `deliver`, which every tracker needs");
  }
  instance_.create();
}

std::string Tracker::destination() { return instance_.optional_text(api_.destination); }
std::string Tracker::check() { return instance_.optional_text(api_.check); }

std::string Tracker::fetch_clone() {
  return instance_.optional_text(
      instance_.offered<stoker_clone_source>(STOKER_CLONE_SOURCE_EXTENSION).fetch);
}

void Tracker::open(const Value& run, Value notes) {
  static constexpr auto owner_of = [](const stoker_tracked_run* self) -> Tracker& {
    return *static_cast<const RunView*>(self)->owner;
  };
  run_ = run;
  notes_ = std::move(notes);
  const auto text = [&](const char* key) {
    return run_[key].is(Value::Type::text) ? run_[key].text().c_str() : "";
  };
  view_ = {{sizeof(stoker_tracked_run), text("id"), text("name"), text("folder"), text("host"),
            text("git_commit"), run_["started"].real(), nullptr, nullptr, nullptr, nullptr,
            text("group")},
           this};
  view_.recall = [](const stoker_tracked_run* self, const char* key) noexcept {
    const Value& note = owner_of(self).notes_[key];
    return note.is_null() ? "" : note.text().c_str();
  };
  view_.remember = [](const stoker_tracked_run* self, const char* key, const char* note) noexcept {
    owner_of(self).notes_.set(key, note);
  };
  view_.show_url = [](const stoker_tracked_run* self, const char* url) noexcept {
    owner_of(self).child_->send(ipc::TrackerUrl{url});
  };
  view_.request_stop = [](const stoker_tracked_run* self, const char* reason) noexcept {
    if (owner_of(self).may_stop_) {
      owner_of(self).child_->send(ipc::TrackerRequestsStop{reason});
    }
  };
  instance_.call_optional(api_.open, &view_);
}

void Tracker::deliver(std::span<const Event* const> events) {
  std::optional<plugin::ValueView> settings;
  std::vector<stoker_event> raw;
  std::vector<const stoker_event*> pointers;
  raw.reserve(events.size());
  for (const Event* event : events) {
    pointers.push_back(&raw.emplace_back(raw_event(*event, settings)));
  }
  instance_.call(api_.deliver, instance_.object(), pointers.data(), pointers.size());
}

void Tracker::upload(const Event& event) {
  std::optional<plugin::ValueView> settings;
  const stoker_event raw = raw_event(event, settings);
  instance_.call_optional(api_.upload, &raw);
}

void Tracker::poll() { instance_.call_optional(api_.poll); }

}  // namespace stoker::tracking
