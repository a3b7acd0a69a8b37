// Stores a tracker's journal position and notes in trackers/NAME-HASH.json in the run's folder.
#pragma once

#include <stoker/plugin.h>

#include <cstdint>
#include <deque>
#include <mutex>
#include <string>

#include "foundation/base/value.hpp"
#include "storage/journal/run_folder.hpp"

namespace stoker::tracking {

struct Position {
  // These locate the last record that gave an event, and count its delivered events.
  std::uint64_t offset = 0;
  std::uint64_t seq = 0;
  std::uint64_t events = 0;
  std::uint64_t step = 0;  // the latest step that a record has named
  // These locate the last rewind record. Both are 0 if there has been none.
  std::uint64_t rewind_offset = 0;
  std::uint64_t rewind_step = 0;
};

// An event that the server has not accepted, and that will be retried later.
struct SetAside {
  Position after;
  std::int64_t kind = 0;
};

// Uploads have a place of their own, if the tracker makes them on a second thread.
enum class LaneKind { main, uploads };

inline bool may_upload(std::int64_t kind) {
  return kind == STOKER_EVENT_START || (kind >= STOKER_EVENT_TEXT && kind <= STOKER_EVENT_MODEL);
}

struct Place {
  Position position;
  std::deque<SetAside> set_aside;
};

// Both lanes' threads may use a cursor at once.
class Cursor {
 public:
  // Throws a transient failure if another process is delivering to that destination.
  Cursor(const journal::RunFolder& folder, const std::string& name, const std::string& destination,
         bool has_upload_lane);

  Place place(LaneKind lane) const;
  Value notes() const;
  bool was_damaged() const { return was_damaged_; }
  const os::Path& path() const { return path_; }

  // Null notes leave the stored ones as they are.
  void store(LaneKind lane, const Place& place, const Value& notes = {});

 private:
  os::Path path_;
  os::File lock_;
  mutable std::mutex mutex_;
  Value stored_;
  bool was_damaged_ = false;
};

}  // namespace stoker::tracking
