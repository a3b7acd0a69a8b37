// A made-up run for a tracker, whose numbers can be found again in whatever files it writes.
#pragma once

#include <vector>

#include "foundation/os/files.hpp"
#include "host/tracking/events.hpp"

namespace stoker::plugin_test {

using Batch = std::vector<tracking::Event>;

// Returns every kind of event, with a rewind near the end. It writes the files that events name.
std::vector<Batch> write_sample_run(const os::Path& folder);

// Counts how often the files under a folder hold a number, as text or in binary.
class Traces {
 public:
  explicit Traces(const os::Path& folder);

  std::size_t of_value(double value) const;
  bool has_seq(std::uint64_t seq) const;

 private:
  std::size_t count(std::string_view bytes) const;
  std::size_t count_digits(std::uint64_t number) const;

  std::string contents_;
};

}  // namespace stoker::plugin_test
