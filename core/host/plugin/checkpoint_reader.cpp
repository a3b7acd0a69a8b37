#include "host/plugin/checkpoint_reader.hpp"

#include <algorithm>

namespace stoker::plugin {

CheckpointReader::CheckpointReader(const checkpoint::Opened& opened, std::string prefix)
    : stoker_state_reader{sizeof(stoker_state_reader), nullptr, nullptr},
      opened(&opened),
      prefix(std::move(prefix)) {
  get = [](stoker_state_reader* self, const char* group,
           const char* name) noexcept -> const DLTensor* {
    auto& reader = *static_cast<CheckpointReader*>(self);
    for (const checkpoint::Tensor& stored : reader.tensors_of(group)) {
      if (stored.name == name) {
        return reader.view_of(stored);
      }
    }
    return nullptr;
  };
  name_at = [](stoker_state_reader* self, const char* group, std::size_t position) noexcept {
    const std::vector<checkpoint::Tensor>& tensors =
        static_cast<CheckpointReader*>(self)->tensors_of(group);
    return position < tensors.size() ? tensors[position].name.c_str() : nullptr;
  };
}

const DLTensor* CheckpointReader::view_of(const checkpoint::Tensor& stored) {
  const checkpoint::Tensor* tensor = &stored;
  if (secret_marks != nullptr && stored.name == state_tree_name &&
      !SecretMarks::first_name_in(stored.bytes).empty()) {
    const std::string& bytes =
        restored_bytes.emplace_back(secret_marks->restore(std::string(stored.bytes)));
    tensor = &restored.emplace_back(
        checkpoint::Tensor{stored.name, stored.dtype, {std::ssize(bytes)}, bytes});
  }
  views.push_back({const_cast<char*>(tensor->bytes.data()),
                   {kDLCPU, 0},
                   static_cast<int>(tensor->shape.size()),
                   tensor->dtype,
                   const_cast<std::int64_t*>(tensor->shape.data()),
                   nullptr,
                   0});
  return &views.back();
}

bool CheckpointReader::has_any_group() const {
  return std::any_of(opened->files.begin(), opened->files.end(), [&](const auto& file) {
    const std::string& stem = file.first;
    const std::string group =
        stem.starts_with(prefix)
            ? stem.substr(prefix.size(), stem.find('.', prefix.size()) - prefix.size())
            : "";
    return stem == prefix + group || stem == checkpoint::stem_for_rank(prefix + group, rank);
  });
}

const std::vector<checkpoint::Tensor>& CheckpointReader::tensors_of(const char* group) const {
  static const std::vector<checkpoint::Tensor> none;
  const std::string own = checkpoint::stem_for_rank(prefix + group, rank);
  const std::vector<checkpoint::Tensor>* tensors =
      opened->find(opened->lists(own) ? own : prefix + group);
  return tensors == nullptr ? none : *tensors;
}

}  // namespace stoker::plugin
