#pragma once

#include <functional>
#include <memory>

#include "ipc/board.hpp"
#include "rank/device/driver.hpp"

namespace stoker::device {

// A rank's device, with the stream on which its plugins work. It polls instead of blocking in the
// driver, and shows in the thread status whether it waits for the device or for other ranks.
class Device {
 public:
  Device(std::unique_ptr<Driver> driver, ipc::ThreadStatus& thread_status);

  Driver& driver() const { return *driver_; }
  const std::shared_ptr<Driver>& shared_driver() const { return driver_; }
  Stream stream() const { return stream_; }

  // Every wait polls `wait_callback`, which says whether a collective blocks the device. It may
  // throw.
  void set_wait_callback(std::function<bool()> wait_callback) {
    wait_callback_ = std::move(wait_callback);
  }

  void await(Event event);
  // Waits for all work that has been queued on the stream.
  void finish();

  // These two functions block until they are done, so the host memory need not be pinned.
  void* allocate_zeros(std::size_t bytes);
  void transfer(Direction direction, void* to, const void* from, std::size_t bytes);

  // Throws if the tensor or its channels are not supported.
  void normalise(const DLTensor& values, const stoker_normalisation& how, float* out);

  double seconds_behind_ranks() const { return seconds_behind_ranks_; }

 private:
  std::shared_ptr<Driver> driver_;
  ipc::ThreadStatus* thread_status_;
  Stream stream_;
  Event finished_;
  std::function<bool()> wait_callback_;
  double seconds_behind_ranks_ = 0;
};

// A range in a profiler's timeline. `device` may be null.
class Range {
 public:
  Range(const Device* device, const char* name);
  Range(const Range&) = delete;
  Range& operator=(const Range&) = delete;
  ~Range();

 private:
  const Device* device_;
};

}  // namespace stoker::device
