#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "foundation/base/value.hpp"
#include "foundation/os/files.hpp"

namespace stoker::journal {

// `body` starts with "type", and may have its own "time".
std::string record_line(std::uint64_t seq, std::uint64_t attempt, const Value& body);

// Appends to a new or existing journal. Only the holder of the run's lock may create a Writer.
class Writer {
 public:
  // Describes the end of the journal at the time when it was opened.
  struct Tail {
    std::uint64_t seq = 0;  // of the last record; 0 if there is none
    std::uint64_t attempt = 0;
    std::uint64_t dropped_bytes = 0;
    bool is_end = false;
  };

  // Truncates a torn last line, which would make the next appended record unreadable.
  explicit Writer(const os::Path& path);

  const Tail& tail() const { return tail_; }

  void append(std::string_view lines);
  void sync() const { file_.sync(); }
  std::uint64_t whole_bytes() const { return whole_bytes_; }
  // Returns whether a failed append() has lost records.
  bool incomplete() const { return incomplete_; }

 private:
  os::File file_;
  Tail tail_;
  std::uint64_t whole_bytes_ = 0;
  bool incomplete_ = false;
};

}  // namespace stoker::journal
