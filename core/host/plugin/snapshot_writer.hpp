#pragma once

#include <stoker/abi/state.h>

#include "foundation/base/secret_marks.hpp"
#include "storage/checkpoint/store.hpp"

namespace stoker::plugin {

// Copies a plugin's tensors into the files of a snapshot, which are named `prefix` + group.
class SnapshotWriter : public stoker_state_writer {
 public:
  // This copies a tensor that is on the rank's device, and returns false for any other.
  using Download =
      std::function<bool(checkpoint::TensorFile& file, const char* name, const DLTensor& tensor)>;

  SnapshotWriter(checkpoint::Snapshot& snapshot, std::string prefix, unsigned rank,
                 const SecretMarks& secret_marks, Download download = {});

 private:
  // Returns null if this rank's tensors of the group are not kept.
  checkpoint::TensorFile* file_for(const std::string& group, bool is_shard = false) const;
  void* scratch_for(const DLTensor& like);
  void keep(checkpoint::TensorFile& file, const char* name, DLTensor tensor) const;

  checkpoint::Snapshot* snapshot_;
  std::string prefix_;
  unsigned rank_;
  Download download_;
  const SecretMarks* secret_marks_;
  std::vector<std::vector<char>> scratch_;
};

}  // namespace stoker::plugin
