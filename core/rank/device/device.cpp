#include "rank/device/device.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <stoker/cpp/tensor.hpp>

#include "foundation/os/clock.hpp"

namespace stoker::device {

Device::Device(std::unique_ptr<Driver> driver, ipc::ThreadStatus& thread_status)
    : driver_(std::move(driver)),
      thread_status_(&thread_status),
      stream_(driver_->new_stream()),
      finished_(driver_->new_event()) {}

void Device::await(Event event) {
  if (driver_->is_done(event)) {
    return;
  }
  const ipc::Phase before = thread_status_->phase();
  const double start = os::steady_seconds();
  for (double now = start; !driver_->is_done(event);) {
    const bool is_held_up = wait_callback_ && wait_callback_();
    const ipc::Phase phase =
        is_held_up ? ipc::Phase::waiting_for_ranks : ipc::Phase::waiting_for_device;
    if (phase != thread_status_->phase()) {
      thread_status_->enter(phase);
    }
    os::pause_in_poll(now - start);
    const double previous = std::exchange(now, os::steady_seconds());
    seconds_behind_ranks_ += is_held_up ? now - previous : 0;
  }
  thread_status_->enter(before);
}

void Device::finish() {
  driver_->record(finished_, stream_);
  await(finished_);
}

void* Device::allocate_zeros(std::size_t bytes) {
  void* data = driver_->allocate(std::max<std::size_t>(bytes, 1));
  driver_->zero(data, bytes, stream_);
  finish();
  return data;
}

void Device::transfer(Direction direction, void* to, const void* from, std::size_t bytes) {
  // With pageable memory, the driver itself would wait for the stream.
  finish();
  if (bytes > 0) {
    driver_->copy(direction, to, from, bytes, stream_);
    finish();
  }
}

void Device::normalise(const DLTensor& values, const stoker_normalisation& how, float* out) {
  const DLDataType dtype = values.dtype;
  const bool is_integer = dtype.code == kDLInt || dtype.code == kDLUInt;
  if (values.device.device_type != driver_->where().device_type || !is_contiguous(values) ||
      !std::has_single_bit(dtype.bits) || dtype.bits > 64 || dtype.lanes != 1 ||
      !(is_integer ? dtype.bits >= 8 : dtype.code == kDLFloat && dtype.bits >= 32)) {
    throw failed(
        "`normalise` takes a contiguous tensor on the device, of integers, float32 or float64");
  }
  Normalise work{data_of(values), nullptr, element_count(values), 1, 1, dtype, {}, {}};
  work.out = out;
  if (how.channels != 1) {
    if (how.channels > STOKER_MAX_CHANNELS || how.channel_axis < 0 ||
        how.channel_axis >= values.ndim ||
        values.shape[how.channel_axis] != static_cast<std::int64_t>(how.channels)) {
      throw failed(
          fmt::format("`normalise` takes one channel, or the extent of the channels' "
                      "axis up to {}, and not {} on axis {}",
                      int{STOKER_MAX_CHANNELS}, how.channels, how.channel_axis));
    }
    work.channels = static_cast<std::uint32_t>(how.channels);
    for (int axis = how.channel_axis + 1; axis < values.ndim; ++axis) {
      work.channel_stride *= static_cast<std::uint64_t>(values.shape[axis]);
    }
  }
  std::copy_n(how.scale, how.channels, work.scale);
  std::copy_n(how.shift, how.channels, work.shift);
  if (work.count > 0) {
    driver_->normalise(work, stream_);
  }
}

Range::Range(const Device* device, const char* name) : device_(device) {
  if (device_ != nullptr) {
    device_->driver().begin_range(name);
  }
}

Range::~Range() {
  if (device_ != nullptr) {
    device_->driver().end_range();
  }
}

}  // namespace stoker::device
