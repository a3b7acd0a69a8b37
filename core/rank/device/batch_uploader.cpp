#include "rank/device/batch_uploader.hpp"

#include <algorithm>
#include <cstring>

namespace stoker::device {
namespace {

std::vector<std::shared_ptr<os::Mapping>>& never_unmapped() {
  static auto& mappings = *new std::vector<std::shared_ptr<os::Mapping>>;
  return mappings;
}

}  // namespace

BatchUploader::BatchUploader(Device& device, std::size_t slots)
    : device_(&device),
      driver_(&device.driver()),
      copy_stream_(driver_->new_stream()),
      pinned_(slots) {
  for (Lane& lane : lanes_) {
    lane.copied = driver_->new_event();
    lane.used = driver_->new_event();
  }
}

BatchUploader::~BatchUploader() {
  try {
    // Unpinning may wait for the device inside the driver.
    if (std::ranges::all_of(lanes_, [this](const Lane& lane) {
          return driver_->is_done(lane.copied) && driver_->is_done(lane.used);
        })) {
      std::ranges::for_each(pinned_, [this](auto& pinned) { unpin(pinned); });
      return;
    }
  } catch (const Failure&) {  // NOLINT(bugprone-empty-catch)
    // The run has reported the device's failure already, or no longer needs the device.
  }
  // Never unmap pinned pages, or the driver would mistake a new mapping there for them.
  never_unmapped().insert(never_unmapped().end(), pinned_.begin(), pinned_.end());
}

void BatchUploader::pin(std::size_t slot, const std::shared_ptr<os::Mapping>& memory) {
  std::shared_ptr<os::Mapping>& pinned = pinned_[slot];
  if (pinned == memory) {
    return;
  }
  // The slot has grown. Its last copy has finished, or the slot would not have been refilled.
  unpin(pinned);
  stages_ = stages_ || !driver_->pin(memory->data(), memory->size());
  pinned = stages_ ? nullptr : memory;
}

void BatchUploader::unpin(std::shared_ptr<os::Mapping>& pinned) {
  if (pinned) {
    driver_->unpin(pinned->data());
    pinned.reset();
  }
}

void BatchUploader::make_room(Lane& lane, std::size_t bytes) {
  if (bytes <= lane.capacity) {
    return;
  }
  if (lane.buffer != nullptr) {
    // Freeing waits for the whole device inside the driver, so wait by polling first.
    device_->await(lane.copied);
    device_->finish();
    driver_->release(lane.buffer);
  }
  if (lane.staging != nullptr) {
    driver_->release_pinned(std::exchange(lane.staging, nullptr));
  }
  lane.buffer = static_cast<std::byte*>(driver_->allocate(bytes));
  lane.capacity = bytes;
}

std::byte* BatchUploader::load(std::size_t slot, const std::shared_ptr<os::Mapping>& memory,
                               std::span<const os::Extent> pieces) {
  Lane& lane = lane_of(loads_);
  // has_copied() assumes that a load has been copied once its lane is reused.
  device_->await(lane.copied);
  pin(slot, memory);
  make_room(lane, memory->size());
  const std::byte* source = memory->data();
  if (!pinned_[slot]) {
    if (lane.staging == nullptr) {
      lane.staging = static_cast<std::byte*>(driver_->allocate_pinned(lane.capacity));
    }
    for (const auto& [offset, bytes] : pieces) {
      std::memcpy(lane.staging + offset, source + offset, bytes);
    }
    source = lane.staging;
  }
  driver_->make_wait(copy_stream_, lane.used);
  for (const auto& [offset, bytes] : pieces) {
    driver_->copy(Direction::upload, lane.buffer + offset, source + offset, bytes, copy_stream_);
  }
  driver_->record(lane.copied, copy_stream_);
  ++loads_;
  return lane.buffer;
}

void BatchUploader::begin_use(std::uint64_t load) {
  driver_->make_wait(device_->stream(), lane_of(load).copied);
}

void BatchUploader::end_use(std::uint64_t load) {
  driver_->record(lane_of(load).used, device_->stream());
}

std::shared_ptr<void> BatchUploader::detach(std::uint64_t load) {
  Lane& lane = lane_of(load);
  lane.capacity = 0;
  return {std::exchange(lane.buffer, nullptr), [device = device_](void* buffer) {
            try {
              device->finish();
              device->driver().release(buffer);
            } catch (const Failure&) {
              return;  // the device's next use reports it
            }
          }};
}

bool BatchUploader::has_copied(std::uint64_t load) {
  return load + lanes < loads_ || driver_->is_done(lane_of(load).copied);
}

void BatchUploader::await_copy(std::uint64_t load) {
  if (!has_copied(load)) {
    device_->await(lane_of(load).copied);
  }
}

}  // namespace stoker::device
