#include "storage/journal/writer.hpp"

#include <fcntl.h>

#include "foundation/base/json.hpp"
#include "foundation/os/clock.hpp"
#include "storage/journal/reader.hpp"

namespace stoker::journal {

std::string record_line(std::uint64_t seq, std::uint64_t attempt, const Value& body) {
  Value record;
  record.set("seq", seq);
  record.set("time", os::unix_seconds());
  record.set("attempt", attempt);
  for (const auto& [key, value] : body.entries()) {
    record.set(key, value);
  }
  return to_sealed_json(record) + "\n";
}

Writer::Writer(const os::Path& path) : file_(path, O_WRONLY | O_CREAT | O_APPEND) {
  // Only the end is read, so that a long run resumes as fast as a short one.
  Reader reader(path);
  for (std::uint64_t window = 16384; tail_.seq == 0; window *= 4) {
    reader.skip_to_last(window);
    while (const auto record = reader.next()) {
      tail_.seq = (*record)["seq"].count();
      tail_.attempt = (*record)["attempt"].count();
      tail_.is_end = (*record)["type"] == Value("end");
    }
    if (window >= reader.file_bytes()) {
      break;
    }
  }
  whole_bytes_ = reader.whole_bytes();
  tail_.dropped_bytes = reader.file_bytes() - whole_bytes_;
  if (tail_.dropped_bytes > 0) {
    file_.truncate(whole_bytes_);
  }
}

void Writer::append(std::string_view lines) {
  try {
    file_.write(lines);
  } catch (const Failure&) {
    incomplete_ = true;
    file_.truncate(whole_bytes_);  // half a line would spoil the next one too
    throw;
  }
  whole_bytes_ += lines.size();
}

}  // namespace stoker::journal
