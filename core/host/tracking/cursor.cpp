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

os::Path cursor_path(const journal::RunFolder& folder, const std::string& name,
                     const std::string& destination) {
  os::make_folders(folder.trackers());
  return folder.trackers() / fmt::format("{}-{}.json", name, checksum(destination).substr(0, 8));
}

}  // namespace

Cursor::Cursor(const journal::RunFolder& folder, const std::string& name,
               const std::string& destination)
    : path_(cursor_path(folder, name, destination)),
      lock_(os::Path(path_).replace_extension(".lock"), O_RDWR | O_CREAT) {
  if (!lock_.try_lock()) {
    throw Failure(Failure::Kind::transient,
                  fmt::format("trackers.{}: another process is delivering this run", name));
  }
  if (!os::exists(path_)) {
    return;
  }
  const std::optional<Value> stored = parse_sealed_json(os::read_file(path_));
  was_damaged_ = !stored;
  if (!stored) {
    return;
  }
  require_format(*stored, cursor_format, path_);
  position_ = position_in((*stored)["position"]);
  for (const Value& entry : (*stored)["set_aside"].items()) {
    set_aside_.push_back({position_in(entry["position"]), entry["kind"].integer()});
  }
  notes_ = (*stored)["notes"];
}

void Cursor::store(const Position& position, const Value& notes) {
  Value stored = Value::table({{"format", cursor_format},
                               {"position", value_of(position)},
                               {"notes", notes},
                               {"set_aside", Value::list()}});
  for (const SetAside& entry : set_aside_) {
    stored.slot("set_aside")
        .push(Value::table({{"position", value_of(entry.after)}, {"kind", entry.kind}}));
  }
  os::replace_file(path_, to_sealed_json(stored));
  position_ = position;
  notes_ = notes;
}

}  // namespace stoker::tracking
