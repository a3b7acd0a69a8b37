// A sample is banned when it has crashed or hung its readers too often. The supervisor appends bans
// to shared memory that outlives restarts, and every reader follows that list.
#pragma once

#include <map>
#include <string>

#include "foundation/os/fd.hpp"
#include "ipc/sample_id.hpp"

namespace stoker::ipc {

void ban_sample(const os::Fd& memory, const SampleId& sample, const std::string& reason);

class BannedSamples {
 public:
  explicit BannedSamples(const os::Fd& memory) : memory_(&memory) {}

  void catch_up();

  // Returns the ban's reason, or null. Bans spare earlier passes, so that a replay is unchanged.
  const std::string* against(const SampleId& sample) const {
    return reasons_.empty() ? nullptr : find(sample);
  }

 private:
  const std::string* find(const SampleId& sample) const;

  const os::Fd* memory_;
  std::size_t read_bytes_ = 0;
  std::map<SampleId, std::string> reasons_;
};

}  // namespace stoker::ipc
