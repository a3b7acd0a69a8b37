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
  // So many loads may be unfinished or in use at once.
  static constexpr std::size_t lanes = 4;

  BatchUploader(Device& device, std::size_t slots);
  BatchUploader(const BatchUploader&) = delete;
  BatchUploader& operator=(const BatchUploader&) = delete;
  // It unpins the slots. If the device is busy or broken, they stay mapped until the process ends.
  ~BatchUploader();

  // Starts to copy the pieces to the same offsets in a buffer, and returns that. Loads count from
  // 0.
  std::byte* load(std::size_t slot, const std::shared_ptr<os::Mapping>& memory,
                  std::span<const os::Extent> pieces);
  std::uint64_t loads() const { return loads_; }

  // The compute stream's work between these two may use the buffer.
  void begin_use(std::uint64_t load);
  void end_use(std::uint64_t load);
  // In between: the buffer is never reused, and lasts as long as the result.
  std::shared_ptr<void> give_away(std::uint64_t load);

  // Whether its slot may be written to again.
  bool has_copied(std::uint64_t load);
  void await_copy(std::uint64_t load);

  // Whether the driver has refused to pin a slot, so that batches take a detour.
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
