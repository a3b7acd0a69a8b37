// Carries batches from the ring to the device:
//
//   slot (pinned) -> copy stream -> `copied` -> compute stream -> `used`
//
// `copied` frees the slot, and `used` frees the device's buffer. The streams wait for these events
// themselves, so the host only ever waits when it has run too far ahead.
#pragma once

#include <array>
#include <memory>
#include <span>
#include <vector>

#include "foundation/os/memory.hpp"
#include "rank/device/device.hpp"

namespace stoker::device {

class BatchUploader {
 public:
  // At most this many loads may be unfinished or in use at once.
  static constexpr std::size_t lanes = 4;

  BatchUploader(Device& device, std::size_t slots);
  BatchUploader(const BatchUploader&) = delete;
  BatchUploader& operator=(const BatchUploader&) = delete;
  // Unpins the slots. If the device is busy or broken, they stay mapped until the process ends.
  ~BatchUploader();

  // Starts to copy the pieces to the same offsets in a device buffer, and returns that buffer.
  // Loads are numbered from 0.
  std::byte* load(std::size_t slot, const std::shared_ptr<os::Mapping>& memory,
                  std::span<const os::Extent> pieces);
  std::uint64_t loads() const { return loads_; }

  // Work on the compute stream may use the load's buffer between begin_use() and end_use().
  void begin_use(std::uint64_t load);
  void end_use(std::uint64_t load);
  // Call this before end_use(). The result then owns the buffer, which is never reused.
  std::shared_ptr<void> detach(std::uint64_t load);

  // Returns whether the load's slot may be overwritten.
  bool has_copied(std::uint64_t load);
  void await_copy(std::uint64_t load);

  // Returns whether the driver has refused to pin a slot, so that batches use a staging buffer.
  bool stages() const { return stages_; }

 private:
  struct Lane {
    Event copied = nullptr;
    Event used = nullptr;
    std::byte* buffer = nullptr;
    std::byte* staging = nullptr;
    std::size_t capacity = 0;
  };

  Lane& lane_of(std::uint64_t load) { return lanes_[load % lanes]; }
  void make_room(Lane& lane, std::size_t bytes);
  void pin(std::size_t slot, const std::shared_ptr<os::Mapping>& memory);
  void unpin(std::shared_ptr<os::Mapping>& pinned);

  Device* device_;
  Driver* driver_;
  Stream copy_stream_;
  std::array<Lane, lanes> lanes_;
  std::vector<std::shared_ptr<os::Mapping>> pinned_;  // by slot; kept mapped until it is unpinned
  std::uint64_t loads_ = 0;
  bool stages_ = false;
};

}  // namespace stoker::device
