// The arithmetic of stoker_device.normalise. Both nvcc and the host's compiler compile it.
#pragma once

#include <stoker/abi/anywhere.h>
#include <stoker/abi/device.h>

#include <cstdint>

namespace stoker::device {

struct Normalise {
  const void* values;
  float* out;
  std::uint64_t count;
  std::uint64_t channel_stride;  // elements from one channel to the next
  std::uint32_t channels;
  DLDataType dtype;
  float scale[STOKER_MAX_CHANNELS];
  float shift[STOKER_MAX_CHANNELS];

  STOKER_ANYWHERE void operator()(std::uint64_t at) const {
    const std::uint64_t channel = channels == 1 ? 0 : at / channel_stride % channels;
    out[at] = number(at) * scale[channel] + shift[channel];
  }

  STOKER_ANYWHERE float number(std::uint64_t at) const {
    if (dtype.code == kDLFloat) {
      return dtype.bits == 32 ? read<float>(at) : read<double>(at);
    }
    const bool is_signed = dtype.code == kDLInt;
    switch (dtype.bits) {
      case 8: return is_signed ? read<std::int8_t>(at) : read<std::uint8_t>(at);
      case 16: return is_signed ? read<std::int16_t>(at) : read<std::uint16_t>(at);
      case 32: return is_signed ? read<std::int32_t>(at) : read<std::uint32_t>(at);
      default: return is_signed ? read<std::int64_t>(at) : read<std::uint64_t>(at);
    }
  }

  template <class T>
  STOKER_ANYWHERE float read(std::uint64_t at) const {
    return static_cast<float>(static_cast<const T*>(values)[at]);
  }
};

}  // namespace stoker::device
