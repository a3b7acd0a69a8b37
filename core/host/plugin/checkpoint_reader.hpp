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
  const DLTensor* view_of(const checkpoint::WholeTensor& whole, bool with_values);
  const checkpoint::Group& group_named(const char* group);

  const checkpoint::Opened* opened;
  std::string prefix;
  unsigned rank = 0;  // A group's file for this rank takes the place of rank 0's.
  std::deque<DLTensor> views;
  const SecretMarks* secret_marks = nullptr;
  std::map<std::string, checkpoint::Group> groups;
  // These are the values that no file holds as they are: joined shards, and texts with secrets.
  std::deque<std::string> made_bytes;
  std::deque<std::int64_t> made_lengths;
};

}  // namespace stoker::plugin
