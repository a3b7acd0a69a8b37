// Samples that have crashed or hung their readers too often to be read again. The supervisor
// appends them to shared memory that outlives restarts, and every reader follows it.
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

  // Null if it may be read. A verdict holds from its pass on, so a replay is as it was before.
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
