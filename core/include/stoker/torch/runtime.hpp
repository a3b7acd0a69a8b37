// Sets libtorch up for a run's device, threads, random numbers and precision.
#pragma once

#include <ATen/autocast_mode.h>
#include <c10/core/StreamGuard.h>
#include <dlfcn.h>
#include <malloc.h>
#include <torch/version.h>

#include <filesystem>
#include <future>
#include <optional>
#include <stoker/torch/tensors.hpp>

namespace stoker::libtorch {

inline std::filesystem::path library_path() {
  Dl_info found{};
  ::dladdr(reinterpret_cast<const void*>(&at::get_num_threads), &found);
  return found.dli_fname;
}

// Two releases may have the same symbols, and still lay out their objects differently.
inline void require_same_release() {
  void* library = ::dlopen(library_path().c_str(), RTLD_NOW | RTLD_NOLOAD);
  const auto version =
      reinterpret_cast<std::uint64_t (*)()>(::dlsym(library, "aoti_torch_abi_version"));
#ifdef TORCH_ABI_VERSION
  const bool is_same = version != nullptr && version() == TORCH_ABI_VERSION;
#else
  const bool is_same = version == nullptr;
#endif
  if (!is_same) {
    throw BadInput("it was built with libtorch " TORCH_VERSION ", but " + library_path().string() +
                   " is another release; build it again");
  }
}

// The GPU's libraries take longer to load than all the rest, so only a run on a GPU loads them.
inline void load_cuda() {
  const std::filesystem::path path = library_path().replace_filename("libtorch_cuda.so");
  if (!std::filesystem::exists(path)) {
    throw BadInput("its libtorch was built without CUDA");
  }
  // Python's `import torch` loads these two by their paths, since other libraries miss pip's
  // copies.
  for (const std::string name : {"cuda_nvrtc/lib/libnvrtc.so.", "nvjitlink/lib/libnvJitLink.so."}) {
    const std::filesystem::path start = path.parent_path() / "../../nvidia" / name;
    std::error_code ignored;
    for (const auto& file : std::filesystem::directory_iterator(start.parent_path(), ignored)) {
      if (file.path().string().starts_with(start.string())) {
        ::dlopen(file.path().c_str(), RTLD_LAZY | RTLD_GLOBAL);
      }
    }
  }
  if (::dlopen(path.c_str(), RTLD_LAZY) == nullptr) {
    throw BadInput(std::string("its libtorch can't use the GPU: ") + ::dlerror());
  }
}

class Runtime {
 public:
  explicit Runtime(const Context& context) {
    require_same_release();
    const DLDevice where = context.run->device;
    if (where.device_type == kDLCUDA) {
      load_cuda();
      at::globalContext().lazyInitDevice(at::kCUDA);
      device_ = torch::Device(torch::kCUDA, static_cast<c10::DeviceIndex>(where.device_id));
      // A foreign stream's address is its id. This way the plugin builds without CUDA's headers.
      stream_.reset_stream(c10::Stream(c10::Stream::UNSAFE, device_,
                                       reinterpret_cast<c10::StreamId>(Device(context).stream())));
    } else if (where.device_type != kDLCPU) {
      simulated_.emplace(context);
    }
    at::set_num_threads(static_cast<int>(context.host.threads()));
    // The gradients' hooks issue collectives, which must come from this thread.
    c10::AutogradState::get_tls_state().set_multithreading_enabled(false);
    if (context.host.is_deterministic()) {
      ::setenv("CUBLAS_WORKSPACE_CONFIG", ":4096:8", 0);
      at::globalContext().setDeterministicAlgorithms(true, false);
      at::globalContext().setDeterministicFillUninitializedMemory(false);
    }
    // Without this, a step may spend a third of its time on its tensors' page faults.
    ::mallopt(M_MMAP_THRESHOLD, 32 << 20);
    ::mallopt(M_TRIM_THRESHOLD, 256 << 20);
    seed(context.host.raw()->seed);
  }

  torch::Device device() const { return device_; }

  void seed(std::uint64_t key) const {
    for (const torch::Device where : {torch::Device(torch::kCPU), device_}) {
      at::Generator generator = at::globalContext().defaultGenerator(where);
      generator.set_current_seed(key);
    }
  }

  // The draws depend on the batch alone, so a resume needs no generator's state.
  void begin(Batch batch, unsigned rank) const {
    seed(stoker_random_derive(stoker_random_derive(batch.raw()->random_key, batch.raw()->number),
                              rank));
    // The simulated device's memory is the host's, which libtorch may read once the stream is idle.
    if (simulated_) {
      const auto idle = std::make_shared<std::promise<void>>();
      simulated_->enqueue([idle] { idle->set_value(); });
      idle->get_future().wait();
    }
  }

 private:
  torch::Device device_ = torch::kCPU;
  c10::OptionalStreamGuard stream_;
  std::optional<Device> simulated_;
};

class Autocast {
 public:
  Autocast(torch::DeviceType device, std::optional<torch::ScalarType> type) : device_(device) {
    at::autocast::set_autocast_enabled(device, type.has_value());
    if (type) {
      at::autocast::set_autocast_dtype(device, *type);
    }
  }
  Autocast(const Autocast&) = delete;
  Autocast& operator=(const Autocast&) = delete;
  ~Autocast() {
    at::autocast::set_autocast_enabled(device_, false);
    at::autocast::clear_cache();
  }

 private:
  torch::DeviceType device_;
};

}  // namespace stoker::libtorch
