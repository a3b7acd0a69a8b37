#pragma once

#include <stoker/abi/state.h>

#include "foundation/base/secret_marks.hpp"
#include "rank/runtime/runtime.hpp"
#include "storage/checkpoint/store.hpp"

namespace stoker::runtime {

// Copies a plugin's tensors into the files of a snapshot, which are named `prefix` + group.
class SnapshotWriter : public stoker_state_writer {
 public:
  SnapshotWriter(checkpoint::Snapshot& snapshot, std::string prefix, Runtime& rank,
                 const SecretMarks& secret_marks);

 private:
  // Returns null if this rank's tensors of the group are not kept.
  checkpoint::TensorFile* file_for(const std::string& group) const;
  void keep(checkpoint::TensorFile& file, const char* name, DLTensor tensor) const;

  checkpoint::Snapshot* snapshot_;
  std::string prefix_;
  Runtime* rank_;
  const SecretMarks* secret_marks_;
};

}  // namespace stoker::runtime
