// Stores a tracker's journal position and notes in trackers/NAME-HASH.json in the run's folder.
#pragma once

#include <cstdint>
#include <deque>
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

class Cursor {
 public:
  // Throws a transient failure if another process is delivering to that destination.
  Cursor(const journal::RunFolder& folder, const std::string& name, const std::string& destination);

  const Position& position() const { return position_; }
  const Value& notes() const { return notes_; }
  bool was_damaged() const { return was_damaged_; }
  const os::Path& path() const { return path_; }

  // The next store() writes changes to this list.
  std::deque<SetAside>& set_aside() { return set_aside_; }

  void store(const Position& position, const Value& notes);

 private:
  os::Path path_;
  os::File lock_;
  Position position_;
  Value notes_ = Value::table();
  std::deque<SetAside> set_aside_;
  bool was_damaged_ = false;
};

}  // namespace stoker::tracking
