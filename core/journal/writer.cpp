#include "journal/writer.hpp"

#include <fcntl.h>

#include "base/json.hpp"
#include "journal/reader.hpp"
#include "os/clock.hpp"

namespace stoker::journal {

Writer::Writer(const os::Path& path) : file_(path, O_WRONLY | O_CREAT | O_APPEND) {
  // Only the end is read, so that a long run resumes as fast as a short one.
  Reader reader(path);
  for (std::uint64_t window = 16384; last_seq_ == 0; window *= 4) {
    reader.skip_to_last(window);
    while (const auto record = reader.next()) {
      last_seq_ = (*record)["seq"].count();
      last_attempt_ = (*record)["attempt"].count();
    }
    if (window >= reader.file_bytes()) {
      break;
    }
  }
  whole_bytes_ = reader.whole_bytes();
  dropped_bytes_ = reader.file_bytes() - whole_bytes_;
  if (dropped_bytes_ > 0) {
    file_.truncate(whole_bytes_);
  }
}

void Writer::append(std::uint64_t attempt, const Value& body) {
  last_attempt_ = attempt;
  Value record =
      Value::table({{"seq", ++last_seq_}, {"time", os::unix_seconds()}, {"attempt", attempt}});
  for (const auto& [key, value] : body.entries()) {
    record.set(key, value);
  }
  pending_ += to_sealed_json(record);
  pending_ += '\n';
}

void Writer::flush() {
  const std::string lines = std::exchange(pending_, {});
  try {
    file_.write(lines);
  } catch (const Failure&) {
    incomplete_ = true;
    file_.truncate(whole_bytes_);  // half a line would spoil the next one too
    throw;
  }
  whole_bytes_ += lines.size();
}

void Writer::sync() {
  flush();
  file_.sync();
}

}  // namespace stoker::journal
