// The journal, events.jsonl: one sealed JSON object a line. docs/formats.md lists the records.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "foundation/base/value.hpp"
#include "foundation/os/files.hpp"

namespace stoker::journal {

// Reads what the file held when it was opened, in flat memory, so that it may grow meanwhile.
class Reader {
 public:
  explicit Reader(const os::Path& path);

  // Skips damaged lines, and a last line without its newline. A `type` other than "" picks records
  // of that type, without the cost of parsing the rest.
  std::optional<Value> next(std::string_view type = "");

  // Likewise, of the lines that `is_wanted` picks.
  std::optional<Value> next_if(const std::function<bool(std::string_view line)>& is_wanted);

  // To the start of a line.
  void seek(std::uint64_t offset);
  // From now on it reads this much of the file, or all that it holds if that is less.
  void read_up_to(std::uint64_t bytes);

  // Where the record that next() has returned starts.
  std::uint64_t record_offset() const { return record_offset_; }

  std::uint64_t damaged_lines() const { return damaged_lines_; }
  // The bytes up to the last newline that has been read.
  std::uint64_t whole_bytes() const { return whole_bytes_; }
  std::uint64_t file_bytes() const { return file_bytes_; }

  // Goes to the first line that starts within the last `bytes` of the file.
  void skip_to_last(std::uint64_t bytes);

 private:
  std::optional<std::string_view> next_line();

  os::File file_;
  std::uint64_t file_bytes_;
  std::string buffer_;
  std::size_t consumed_ = 0;
  std::uint64_t whole_bytes_ = 0;
  std::uint64_t record_offset_ = 0;
  std::uint64_t damaged_lines_ = 0;
};

}  // namespace stoker::journal
