// STOKER_TRACKER("name", T) exports a tracker. abi/tracker.h has the contracts. All are optional:
//
//   std::string destination();
//   std::string check();
//   void open(TrackedRun run);
//   void on_start(const Event& event);    and likewise on_rewind, on_metric, on_log, on_text,
//                                         on_image, on_file, on_model, on_alert and on_end
//   void flush();                         after each batch, which then counts as delivered
//   void poll();
//   void on_upload(const Event& event);   on a second instance, so that it holds up nothing
#pragma once

#include <cstdint>
#include <span>
#include <stoker/cpp/entry.hpp>
#include <string>
#include <string_view>

namespace stoker {

// An event is valid until flush() has returned for its batch.
struct Event {
  std::uint64_t seq;
  double time;
  std::uint64_t step;
  std::string_view name;
  double value;
  bool is_repeat;
  std::string_view text;
  std::string_view path;
  std::uint32_t width;
  std::uint32_t height;
  std::span<const stoker_value* const> settings;
  stoker_event_kind kind;

  std::int64_t milliseconds() const { return static_cast<std::int64_t>(time * 1000); }
};

using Metric = Event;

class TrackedRun {
 public:
  TrackedRun() = default;
  explicit TrackedRun(const stoker_tracked_run* raw) : raw_(raw) {}

  std::string id() const { return raw_->id; }
  std::string name() const { return raw_->name; }
  std::string group() const { return raw_->group; }
  std::string folder() const { return raw_->folder; }
  std::string host() const { return raw_->host; }
  std::string git_commit() const { return raw_->git_commit; }
  double started() const { return raw_->started; }

  std::string recall(const char* key) const { return raw_->recall(raw_, key); }
  void remember(const char* key, const std::string& text) const {
    raw_->remember(raw_, key, text.c_str());
  }
  void show_url(const std::string& url) const { raw_->show_url(raw_, url.c_str()); }
  void request_stop(const std::string& reason) const { raw_->request_stop(raw_, reason.c_str()); }

 private:
  const stoker_tracked_run* raw_ = nullptr;
};

namespace detail {

inline Event event_of(const stoker_event& raw) {
  return {raw.seq,
          raw.time,
          raw.step,
          raw.name,
          raw.value,
          (raw.flags & STOKER_EVENT_IS_REPEAT) != 0,
          raw.text,
          raw.path,
          raw.width,
          raw.height,
          raw.settings != nullptr ? std::span(raw.settings->items, raw.settings->item_count)
                                  : std::span<const stoker_value* const>(),
          raw.kind};
}

template <class T>
void dispatch(T& tracker, const stoker_event& raw) {
  [[maybe_unused]] const Event event = event_of(raw);
#define STOKER_DETAIL_OFFER(wanted, method) \
  if constexpr (requires { &T::method; }) { \
    if (raw.kind == (wanted)) {             \
      tracker.method(event);                \
    }                                       \
  }
  STOKER_DETAIL_OFFER(STOKER_EVENT_START, on_start)
  STOKER_DETAIL_OFFER(STOKER_EVENT_REWIND, on_rewind)
  STOKER_DETAIL_OFFER(STOKER_EVENT_METRIC, on_metric)
  STOKER_DETAIL_OFFER(STOKER_EVENT_LOG, on_log)
  STOKER_DETAIL_OFFER(STOKER_EVENT_TEXT, on_text)
  STOKER_DETAIL_OFFER(STOKER_EVENT_IMAGE, on_image)
  STOKER_DETAIL_OFFER(STOKER_EVENT_FILE, on_file)
  STOKER_DETAIL_OFFER(STOKER_EVENT_MODEL, on_model)
  STOKER_DETAIL_OFFER(STOKER_EVENT_ALERT, on_alert)
  STOKER_DETAIL_OFFER(STOKER_EVENT_END, on_end)
#undef STOKER_DETAIL_OFFER
}

template <class T, auto Method>
stoker_status lend_text(void* self, const char** text, stoker_error* error) {
  return with<Instance<T>>(self, error, [&](Instance<T>& held) {
    held.lent_text = (held.object.*Method)();
    *text = held.lent_text.c_str();
  });
}

template <class T>
static const stoker_plugin* tracker_plugin(const char* name) {
  using Holder = Instance<T>;
  static const stoker_tracker_api table = [] {
    stoker_tracker_api api{};
    api.size = sizeof(api);
    api.deliver = [](void* self, const stoker_event* const* events, std::size_t count,
                     stoker_error* error) {
      return with<Holder>(self, error, [&](Holder& held) {
        for (const stoker_event* event : std::span(events, count)) {
          dispatch(held.object, *event);
        }
        if constexpr (requires { &T::flush; }) {
          held.object.flush();
        }
      });
    };
    if constexpr (requires { &T::destination; }) {
      api.destination = lend_text<T, &T::destination>;
    }
    if constexpr (requires { &T::check; }) {
      api.check = lend_text<T, &T::check>;
    }
    if constexpr (requires { &T::open; }) {
      api.open = [](void* self, const stoker_tracked_run* run, stoker_error* error) {
        return with<Holder>(self, error, [&](Holder& held) { held.object.open(TrackedRun(run)); });
      };
    }
    if constexpr (requires { &T::poll; }) {
      api.poll = [](void* self, stoker_error* error) {
        return with<Holder>(self, error, [](Holder& held) { held.object.poll(); });
      };
    }
    if constexpr (requires { &T::on_upload; }) {
      api.upload = [](void* self, const stoker_event* event, stoker_error* error) {
        return with<Holder>(self, error,
                            [&](Holder& held) { held.object.on_upload(event_of(*event)); });
      };
    }
    return api;
  }();
  return describe_plugin<T, Holder>(name, &table);
}

}  // namespace detail
}  // namespace stoker

#define STOKER_TRACKER(name, Type) \
  STOKER_DETAIL_ENTRY(STOKER_KIND_TRACKER, ::stoker::detail::tracker_plugin<Type>(name))
