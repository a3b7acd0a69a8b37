// Carries a plugin's tensors to a checkpoint's files, which are named PREFIX + group.
#pragma once

#include <stoker/plugin.h>

#include <string>

#include "base/secret_marks.hpp"
#include "checkpoint/store.hpp"
#include "device/device.hpp"
#include "plugin/instance.hpp"

namespace stoker::train {

struct SnapshotWriter : stoker_state_writer {
  // Without a snapshot, tensors are dropped. `device` may be null too.
  SnapshotWriter(checkpoint::Snapshot* snapshot, std::string prefix, plugin::Instance& saving,
                 device::Device* device);

  void keep(const std::string& group, const char* name, DLTensor tensor) const;

  checkpoint::Snapshot* snapshot;
  std::string prefix;
  plugin::Instance* saving;
  device::Device* device;
  const SecretMarks* secret_marks = nullptr;
};

}  // namespace stoker::train
