#include "train/snapshot_writer.hpp"

#include <fmt/core.h>

#include <stoker/cpp/tensor.hpp>

#include "base/text.hpp"
#include "plugin/errors.hpp"

namespace stoker::train {

SnapshotWriter::SnapshotWriter(checkpoint::Snapshot* snapshot, std::string prefix,
                               plugin::Instance& saving, device::Device* device)
    : stoker_state_writer{sizeof(stoker_state_writer), nullptr, nullptr},
      snapshot(snapshot),
      prefix(std::move(prefix)),
      saving(&saving),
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
      const auto* writer = static_cast<SnapshotWriter*>(self);
      writer->saving->work_as_host([&] { writer->keep(group, name, *tensor); });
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
  std::string marked;
  std::int64_t length = 0;
  if (secret_marks != nullptr && name == state_tree_name && tensor.ndim == 1 &&
      tensor.dtype.bits == 8) {
    marked =
        secret_marks->mark({reinterpret_cast<const char*>(data_of(tensor)), element_count(tensor)});
    length = std::ssize(marked);
    tensor = {marked.data(), {kDLCPU, 0}, 1, tensor.dtype, &length, nullptr, 0};
  }
  snapshot->files[prefix + group].add(name, tensor);
}

}  // namespace stoker::train
