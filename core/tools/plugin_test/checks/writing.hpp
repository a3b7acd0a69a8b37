// The checks that datasets and transforms share: each writes a sample as a function of its request.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "host/plugin/services.hpp"
#include "tools/plugin_test/checks/checked_buffers.hpp"

namespace stoker::plugin_test {

struct Case {
  std::uint64_t index;
  std::uint64_t pass;
  std::uint64_t random_key;
  Pieces input{};  // for a transform

  std::string text() const;
};

struct Writer {
  std::string table;
  std::vector<std::string> fields;
  // Returns false if there is no such sample, as past a stream's end.
  std::function<bool(const Case& which, CheckedBuffers& buffers)> write;
  bool may_leave_gaps = false;  // as between the tensors of a packed batch
};

struct Setting {
  plugin::Services* services;
  bool skips_bad_samples;
  // The second process only writes each case once, in the reverse order, for its checksum.
  bool is_second;
};

// Runs the checks and reports them. Returns the written cases, each with its result as `input`.
std::vector<Case> examine(const Writer& writer, std::vector<Case> cases, const Setting& setting);

// The driver compares the two processes' checksums: where `given` is equal, `made` must be equal.
void report_checksum(const Setting& setting, const std::string& table, const std::string& what,
                     const std::string& given, const std::string& made);

}  // namespace stoker::plugin_test
