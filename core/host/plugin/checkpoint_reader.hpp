// Gives a plugin views of the tensors in a checkpoint's files, which are named PREFIX + group.
#pragma once

#include <stoker/plugin.h>

#include <deque>
#include <string>

#include "foundation/base/secret_marks.hpp"
#include "storage/checkpoint/store.hpp"

namespace stoker::plugin {

struct CheckpointReader : stoker_state_reader {
  CheckpointReader(const checkpoint::Opened& opened, std::string prefix);

  bool has_any_group() const;
  const DLTensor* view_of(const checkpoint::Tensor& stored);
  const std::vector<checkpoint::Tensor>& tensors_of(const char* group) const;

  const checkpoint::Opened* opened;
  std::string prefix;
  unsigned rank = 0;  // A group's file for this rank takes the place of rank 0's.
  std::deque<DLTensor> views;
  const SecretMarks* secret_marks = nullptr;
  std::deque<std::string> restored_bytes;
  std::deque<checkpoint::Tensor> restored;
};

}  // namespace stoker::plugin
