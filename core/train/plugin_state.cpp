#include "train/plugin_state.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <stoker/cpp/tensor.hpp>

#include "base/text.hpp"
#include "plugin/errors.hpp"

namespace stoker::train {

SnapshotWriter::SnapshotWriter(checkpoint::Snapshot* snapshot, std::string prefix,
                               device::Device* device)
    : stoker_state_writer{sizeof(stoker_state_writer), nullptr, nullptr},
      snapshot(snapshot),
      prefix(std::move(prefix)),
      device(device) {
  allow_non_finite = [](stoker_state_writer* self, const char* name) noexcept {
    if (checkpoint::Snapshot* kept = static_cast<SnapshotWriter*>(self)->snapshot) {
      kept->files["model"].allow_non_finite(name);
    }
  };
  put = [](stoker_state_writer* self, const char* group, const char* name, const DLTensor* tensor,
           stoker_error* error) {
    return plugin::answering(error, [&] {
      if (!is_plain_name(group)) {
        throw failed(
            fmt::format("the group '{}' must consist of letters, digits, '_' and '-'", group));
      }
      static_cast<SnapshotWriter*>(self)->keep(group, name, *tensor);
    });
  };
}

void SnapshotWriter::keep(const std::string& group, const char* name, DLTensor tensor) const {
  if (snapshot == nullptr) {
    return;
  }
  std::vector<std::byte> fetched;
  if (device != nullptr && tensor.device.device_type == device->driver().where().device_type) {
    fetched.resize(element_count(tensor) * (tensor.dtype.bits / 8U));
    device->transfer(device::Direction::download, fetched.data(), data_of(tensor), fetched.size());
    tensor.data = fetched.data();
    tensor.byte_offset = 0;
    tensor.device = {kDLCPU, 0};
  }
  snapshot->files[prefix + group].add(name, tensor);
}

CheckpointReader::CheckpointReader(const checkpoint::Opened& opened, std::string prefix)
    : stoker_state_reader{sizeof(stoker_state_reader), nullptr, nullptr},
      opened(&opened),
      prefix(std::move(prefix)) {
  get = [](stoker_state_reader* self, const char* group,
           const char* name) noexcept -> const DLTensor* {
    auto& reader = *static_cast<CheckpointReader*>(self);
    for (const checkpoint::Tensor& tensor : reader.tensors_of(group)) {
      if (tensor.name == name) {
        reader.lent.push_back({const_cast<char*>(tensor.bytes.data()),
                               {kDLCPU, 0},
                               static_cast<int>(tensor.shape.size()),
                               tensor.dtype,
                               const_cast<std::int64_t*>(tensor.shape.data()),
                               nullptr,
                               0});
        return &reader.lent.back();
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

bool CheckpointReader::has_any_group() const {
  return std::any_of(opened->files.begin(), opened->files.end(), [&](const auto& file) {
    return file.first.starts_with(prefix) && is_plain_name(file.first.substr(prefix.size()));
  });
}

const std::vector<checkpoint::Tensor>& CheckpointReader::tensors_of(const char* group) const {
  static const std::vector<checkpoint::Tensor> none;
  const auto file = opened->files.find(prefix + group);
  return file == opened->files.end() ? none : file->second;
}

}  // namespace stoker::train
