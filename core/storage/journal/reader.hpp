// The journal, events.jsonl, has one sealed JSON object per line. docs/formats.md lists them.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "foundation/base/value.hpp"
#include "foundation/os/files.hpp"

namespace stoker::journal {

// Reads, in constant memory, what the journal held when it was opened. The file may grow meanwhile.
class Reader {
 public:
  explicit Reader(const os::Path& path);

  // Skips damaged lines, and a last line without its newline. A `type` other than "" picks records
  // of that type, without the cost of parsing the rest.
  std::optional<Value> next(std::string_view type = "");

  // Works like next(), but parses only the lines that `is_wanted` accepts.
  std::optional<Value> next_if(const std::function<bool(std::string_view line)>& is_wanted);

  // `offset` must be the start of a line.
  void seek(std::uint64_t offset);
  // Moves the limit of reading to `bytes`, or to the end of the file if that comes first.
  void read_up_to(std::uint64_t bytes);

  // Returns the offset of the record that next() returned last.
  std::uint64_t record_offset() const { return record_offset_; }

  std::uint64_t damaged_lines() const { return damaged_lines_; }
  // Returns the offset just after the last newline that has been read.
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
