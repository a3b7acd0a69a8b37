// The rank's device. abi/device.h has the contracts.
#pragma once

#include <concepts>
#include <memory>
#include <span>
#include <stoker/cpp/host.hpp>
#include <stoker/cpp/tensor.hpp>

namespace stoker {

class Device {
 public:
  // Only a model or a hook has a device. Throws if the run is on the CPU.
  explicit Device(const Context& context)
      : raw_(static_cast<const stoker_device*>(context.host.extension(STOKER_DEVICE_EXTENSION))),
        where_(context.run->device) {
    if (raw_ == nullptr) {
      throw BadInput("it needs a device, and runtime.device is the CPU");
    }
  }

  DLDevice where() const { return where_; }
  void* stream() const { return raw_->stream; }

  template <class T>
  T* allocate(std::size_t count) const {
    void* data = nullptr;
    detail::throwing(raw_->allocate, raw_, count * sizeof(T), &data);
    return static_cast<T*>(data);
  }

  template <class T>
  void upload(T* to, const T* from, std::size_t count) const {
    detail::throwing(raw_->upload, raw_, to, from, count * sizeof(T));
  }

  template <class T>
  void download(T* to, const T* from, std::size_t count) const {
    detail::throwing(raw_->download, raw_, to, from, count * sizeof(T));
  }

  void normalise(const DLTensor& values, float* out, float scale = 1, float shift = 0) const {
    normalise(values, out, {sizeof(stoker_normalisation), 1, 0, &scale, &shift});
  }
  void normalise(const DLTensor& values, float* out, const stoker_normalisation& how) const {
    detail::throwing(raw_->normalise, raw_, &values, &how, out);
  }

  // `work` is copied, and must not throw.
  template <std::invocable Work>
  void enqueue(const Work& work) const {
    auto copy = std::make_unique<Work>(work);
    const auto call = [](void* context) noexcept {
      (*std::unique_ptr<Work>(static_cast<Work*>(context)))();
    };
    detail::throwing(raw_->enqueue, raw_, +call, copy.get());
    [[maybe_unused]] const Work* owned_by_the_stream = copy.release();
  }

 private:
  const stoker_device* raw_;
  DLDevice where_;
};

}  // namespace stoker
