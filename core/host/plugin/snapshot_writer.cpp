#include "host/plugin/snapshot_writer.hpp"

#include <fmt/core.h>

#include <stoker/cpp/tensor.hpp>

#include "foundation/base/text.hpp"
#include "host/plugin/errors.hpp"

namespace stoker::plugin {

SnapshotWriter::SnapshotWriter(checkpoint::Snapshot& snapshot, std::string prefix, unsigned rank,
                               const SecretMarks& secret_marks, Download download)
    : stoker_state_writer{},
      snapshot_(&snapshot),
      prefix_(std::move(prefix)),
      rank_(rank),
      download_(std::move(download)),
      secret_marks_(&secret_marks) {
  using Self = stoker_state_writer*;
  static constexpr auto of = [](Self self) { return static_cast<SnapshotWriter*>(self); };
  size = sizeof(stoker_state_writer);
  put = [](Self self, const char* group, const char* name, const DLTensor* tensor,
           stoker_error* error) {
    return answering(error, [&] {
      if (checkpoint::TensorFile* file = of(self)->file_for(group)) {
        of(self)->keep(*file, name, *tensor);
      }
    });
  };
  allocate = [](Self self, const char* group, const char* name, const DLTensor* like, void** data,
                stoker_error* error) {
    return answering(error, [&] {
      checkpoint::TensorFile* file = of(self)->file_for(group);
      *data = file != nullptr ? file->allocate(name, *like).data() : nullptr;
      // A plugin may count on rank 0 getting memory, even for a snapshot that doesn't fit.
      if (file == nullptr && of(self)->rank_ == 0) {
        *data = of(self)->scratch_for(*like);
      }
    });
  };
  allocate_shard = [](Self self, const char* group, const char* name, const DLTensor* like,
                      const std::int64_t* offsets, const std::int64_t* whole, void** data,
                      stoker_error* error) {
    return answering(error, [&] {
      const auto axes = static_cast<std::size_t>(like->ndim);
      const std::string shard =
          checkpoint::shard_name(name, {offsets, axes}, {like->shape, axes}, {whole, axes});
      checkpoint::TensorFile* file = of(self)->file_for(group, true);
      *data = file != nullptr ? file->allocate(shard, *like).data() : nullptr;
    });
  };
  allow_non_finite = [](Self self, const char* name) noexcept {
    of(self)->snapshot_->unbounded.insert(name);
  };
  set_per_rank = [](Self self, const char* group) noexcept {
    // The weights are always rank 0's.
    if (const std::string stem = of(self)->prefix_ + group; stem != "model") {
      of(self)->snapshot_->per_rank.insert(stem);
    }
  };
}

checkpoint::TensorFile* SnapshotWriter::file_for(const std::string& group, bool is_shard) const {
  if (!is_plain_name(group)) {
    throw failed(fmt::format("the group '{}' must consist of letters, digits, '_' and '-'", group));
  }
  const std::string stem =
      is_shard ? checkpoint::stem_for_shards(prefix_ + group, rank_) : prefix_ + group;
  const bool is_kept = (rank_ == 0 || is_shard || snapshot_->per_rank.contains(stem)) &&
                       (snapshot_->memory == nullptr || !snapshot_->memory->is_full());
  return is_kept ? &snapshot_->file(stem) : nullptr;
}

// The tensors share one block where they can, since nothing reads them.
void* SnapshotWriter::scratch_for(const DLTensor& like) {
  if (const std::size_t bytes = element_count(like) * like.dtype.bits / 8 + 1;
      scratch_.empty() || scratch_.back().size() < bytes) {
    scratch_.emplace_back(bytes);
  }
  return scratch_.back().data();
}

void SnapshotWriter::keep(checkpoint::TensorFile& file, const char* name, DLTensor tensor) const {
  if (download_ && download_(file, name, tensor)) {
    return;
  }
  std::string marked;
  std::int64_t length = 0;
  if (name == state_tree_name && tensor.ndim == 1 && tensor.dtype.bits == 8) {
    marked = secret_marks_->mark(
        {reinterpret_cast<const char*>(data_of(tensor)), element_count(tensor)});
    length = std::ssize(marked);
    tensor = {marked.data(), {kDLCPU, 0}, 1, tensor.dtype, &length, nullptr, 0};
  }
  file.add(name, tensor);
}

}  // namespace stoker::plugin
