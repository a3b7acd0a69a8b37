#pragma once

#include <cstdint>
#include <string>

#include "base/value.hpp"
#include "os/files.hpp"

namespace stoker::journal {

// Appends to a journal, new or old. Only the holder of the run's lock may have one.
class Writer {
 public:
  // Drops a torn last line, after which nothing appended could be read.
  explicit Writer(const os::Path& path);

  std::uint64_t dropped_bytes() const { return dropped_bytes_; }
  // Of the last record written, by any process; 0 if there is none.
  std::uint64_t last_seq() const { return last_seq_; }
  std::uint64_t last_attempt() const { return last_attempt_; }

  // `body` starts with "type", and may have its own "time". It is buffered until flush().
  void append(std::uint64_t attempt, const Value& body);
  void flush();
  void sync();
  // Whether a failed flush() has lost records.
  bool incomplete() const { return incomplete_; }

 private:
  os::File file_;
  std::string pending_;
  std::uint64_t whole_bytes_ = 0;
  std::uint64_t dropped_bytes_ = 0;
  std::uint64_t last_seq_ = 0;
  std::uint64_t last_attempt_ = 0;
  bool incomplete_ = false;
};

}  // namespace stoker::journal
