#include "host/tracking/cursor.hpp"

#include <fcntl.h>
#include <fmt/core.h>

#include "foundation/base/checksum.hpp"
#include "foundation/base/json.hpp"

namespace stoker::tracking {
namespace {

constexpr int cursor_format = 1;

Value value_of(const Position& position) {
  return Value::table({{"offset", position.offset},
                       {"seq", position.seq},
                       {"events", position.events},
                       {"step", position.step},
                       {"rewind_offset", position.rewind_offset},
                       {"rewind_step", position.rewind_step}});
}

Position position_in(const Value& stored) {
  return {stored["offset"].count(), stored["seq"].count(),           stored["events"].count(),
          stored["step"].count(),   stored["rewind_offset"].count(), stored["rewind_step"].count()};
}

void write_place(Value& table, const Place& place) {
  table.set("position", value_of(place.position));
  table.set("set_aside", Value::list());
  for (const SetAside& entry : place.set_aside) {
    table.slot("set_aside")
        .push(Value::table({{"position", value_of(entry.after)}, {"kind", entry.kind}}));
  }
}

os::Path cursor_path(const journal::RunFolder& folder, const std::string& name,
                     const std::string& destination) {
  os::make_folders(folder.trackers());
  return folder.trackers() / fmt::format("{}-{}.json", name, checksum(destination).substr(0, 8));
}

}  // namespace

Cursor::Cursor(const journal::RunFolder& folder, const std::string& name,
               const std::string& destination, bool has_upload_lane)
    : path_(cursor_path(folder, name, destination)),
      lock_(os::Path(path_).replace_extension(".lock"), O_RDWR | O_CREAT) {
  if (!lock_.try_lock()) {
    throw Failure(Failure::Kind::transient,
                  fmt::format("trackers.{}: another process is delivering this run", name));
  }
  const std::optional<Value> found =
      os::exists(path_) ? parse_sealed_json(os::read_file(path_)) : std::nullopt;
  was_damaged_ = !found && os::exists(path_);
  stored_ = Value::table({{"format", cursor_format}, {"notes", Value::table()}});
  write_place(stored_, {});
  if (found) {
    require_format(*found, cursor_format, path_);
    for (const char* key : {"notes", "position", "set_aside", "uploads"}) {
      if (found->has(key)) {
        stored_.set(key, (*found)[key]);
      }
    }
  }
  // Until a tracker has this lane, its uploads go with its other events.
  if (has_upload_lane && !stored_.has("uploads")) {
    Place uploads = place(LaneKind::main);
    std::erase_if(uploads.set_aside, [](const SetAside& each) { return !may_upload(each.kind); });
    write_place(stored_.slot("uploads"), uploads);
  }
}

Place Cursor::place(LaneKind lane) const {
  const std::scoped_lock lock(mutex_);
  const Value& table = lane == LaneKind::main ? stored_ : stored_["uploads"];
  Place place{position_in(table["position"]), {}};
  for (const Value& entry : table["set_aside"].items()) {
    place.set_aside.push_back({position_in(entry["position"]), entry["kind"].integer()});
  }
  return place;
}

Value Cursor::notes() const {
  const std::scoped_lock lock(mutex_);
  return stored_["notes"];
}

void Cursor::store(LaneKind lane, const Place& place, const Value& notes) {
  const std::scoped_lock lock(mutex_);
  Value changed = stored_;
  write_place(lane == LaneKind::main ? changed : changed.slot("uploads"), place);
  if (!notes.is_null()) {
    changed.set("notes", notes);
  }
  os::replace_file(path_, to_sealed_json(changed));
  stored_ = std::move(changed);
}

}  // namespace stoker::tracking
