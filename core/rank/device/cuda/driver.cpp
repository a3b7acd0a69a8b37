// This file is the module cuda.so. It uses the driver API and the primary context, so it needs no
// CUDA runtime, and works beside any runtime that a plugin brings.
#include "rank/device/driver.hpp"

#include <cuda.h>
#include <nvtx3/nvToolsExt.h>

#include <algorithm>
#include <array>
#include <cstdlib>

#include "rank/device/cuda/monitor.hpp"

extern "C" const unsigned long long normalise_fatbin[];

namespace stoker::device {
namespace {

Failure cuda_failure(CUresult result, const std::string& action) {
  const char* name = "an unknown error";
  const char* meaning = "";
  cuGetErrorName(result, &name);
  cuGetErrorString(result, &meaning);
  const std::string text = "cannot " + action + ": " + (name != nullptr ? name : "?") + " (" +
                           (meaning != nullptr ? meaning : "?") + ")";
  if (result == CUDA_ERROR_OUT_OF_MEMORY) {
    return failed(text + "; lower data.batch_size, or see with nvidia-smi what else uses the GPU");
  }
  if (result == CUDA_ERROR_NO_BINARY_FOR_GPU || result == CUDA_ERROR_UNSUPPORTED_PTX_VERSION) {
    return bad_input(
        text +
        R"(; build with this GPU in STOKER_CUDA_ARCHITECTURES, update the driver, or set runtime.device = "cpu")");
  }
  // Most other errors break the context for good, and a kernel's fault shows at any later call.
  return {Failure::Kind::transient, text};
}

void check(CUresult result, const char* action) {
  if (result != CUDA_SUCCESS) {
    throw cuda_failure(result, action);
  }
}

CUstream of(Stream stream) { return reinterpret_cast<CUstream>(stream); }
CUevent of(Event event) { return reinterpret_cast<CUevent>(event); }
CUdeviceptr address_of(const void* data) { return reinterpret_cast<CUdeviceptr>(data); }

template <class Work>
CUresult launch(CUfunction kernel, Work work, Stream stream) {
  constexpr unsigned block_size = 256;
  const auto grid_size =
      static_cast<unsigned>(std::min<std::uint64_t>(work.count / block_size + 1, 1U << 16U));
  std::array<void*, 1> arguments{&work};
  return cuLaunchKernel(kernel, grid_size, 1, 1, block_size, 1, 1, 0, of(stream), arguments.data(),
                        nullptr);
}

// This class frees nothing: the process's exit does that, and a call could hang on a broken GPU.
class Cuda : public Driver {
 public:
  explicit Cuda(unsigned card) : number_(static_cast<int>(card)) {
    check(cuInit(0), "start CUDA");
    check(cuDeviceGet(&card_, number_), "find the rank's GPU");
    check(cuDevicePrimaryCtxRetain(&context_, card_), "open the GPU");
    check(cuCtxSetCurrent(context_), "use the GPU");
    CUmodule kernels = nullptr;
    check(cuModuleLoadData(&kernels, normalise_fatbin), "load Stoker's GPU code");
    check(cuModuleGetFunction(&normalise_, kernels, "stoker_normalise"), "find Stoker's GPU code");
    check(cuModuleGetFunction(&sort_keys_, kernels, "stoker_sort_keys"), "find Stoker's GPU code");
  }

  DLDevice where() const override { return {kDLCUDA, number_}; }

  Stream new_stream() override {
    CUstream stream = nullptr;
    check(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING), "create a stream");
    return reinterpret_cast<Stream>(stream);
  }

  Event new_event() override {
    CUevent event = nullptr;
    check(cuEventCreate(&event, CU_EVENT_DISABLE_TIMING), "create an event");
    return reinterpret_cast<Event>(event);
  }

  void record(Event event, Stream stream) override {
    check(cuEventRecord(of(event), of(stream)), "record an event on the GPU");
  }

  void make_wait(Stream stream, Event event) override {
    check(cuStreamWaitEvent(of(stream), of(event), 0), "order the GPU's streams");
  }

  bool is_done(Event event) override {
    const CUresult result = cuEventQuery(of(event));
    if (result != CUDA_ERROR_NOT_READY) {
      check(result, "finish the GPU's work");
    }
    return result == CUDA_SUCCESS;
  }

  void* allocate(std::size_t bytes) override {
    CUdeviceptr address = 0;
    check(cuMemAlloc(&address, bytes),
          ("allocate " + std::to_string(bytes) + " bytes on the GPU").c_str());
    return reinterpret_cast<void*>(address);  // NOLINT(performance-no-int-to-ptr)
  }

  void release(void* data) override { check(cuMemFree(address_of(data)), "free GPU memory"); }

  void* allocate_pinned(std::size_t bytes) override {
    void* data = nullptr;
    check(cuMemHostAlloc(&data, bytes, 0),
          ("allocate " + std::to_string(bytes) + " pinned bytes").c_str());
    return data;
  }

  void release_pinned(void* data) override { check(cuMemFreeHost(data), "free pinned memory"); }

  bool pin(void* data, std::size_t bytes) override {
    return cuMemHostRegister(data, bytes, 0) == CUDA_SUCCESS;
  }

  void unpin(void* data) override { check(cuMemHostUnregister(data), "unpin a slot of the ring"); }

  void copy(Direction direction, void* to, const void* from, std::size_t bytes,
            Stream stream) override {
    if (direction == Direction::upload) {
      check(cuMemcpyHtoDAsync(address_of(to), from, bytes, of(stream)), "copy to the GPU");
    } else if (direction == Direction::download) {
      check(cuMemcpyDtoHAsync(to, address_of(from), bytes, of(stream)), "copy from the GPU");
    } else {
      check(cuMemcpyDtoDAsync(address_of(to), address_of(from), bytes, of(stream)),
            "copy within the GPU");
    }
  }

  void zero(void* data, std::size_t bytes, Stream stream) override {
    check(cuMemsetD8Async(address_of(data), 0, bytes, of(stream)), "clear GPU memory");
  }

  void normalise(const Normalise& work, Stream stream) override {
    check(launch(normalise_, work, stream), "convert a batch on the GPU");
  }

  void convert(const SortKeys& work, Stream stream) override {
    check(launch(sort_keys_, work, stream), "convert a collective's numbers on the GPU");
  }

  void enqueue(void (*work)(void*), void* context, Stream stream) override {
    check(cuLaunchHostFunc(of(stream), work, context), "queue a function on the GPU's stream");
  }

  void begin_range(const char* name) override { nvtxRangePushA(name); }
  void end_range() override { nvtxRangePop(); }

  Usage usage() override {
    check(cuCtxSetCurrent(context_), "use the GPU");
    if (!monitor_) {
      std::array<char, 32> bus_id{};
      check(cuDeviceGetPCIBusId(bus_id.data(), bus_id.size(), card_), "locate the GPU");
      monitor_.emplace(bus_id.data());
    }
    std::size_t free_bytes = 0;
    std::size_t total_bytes = 0;
    check(cuMemGetInfo(&free_bytes, &total_bytes), "measure the GPU's memory");
    return {total_bytes - free_bytes, monitor_->busy_share()};
  }

 private:
  int number_;
  CUdevice card_ = 0;
  CUcontext context_ = nullptr;
  CUfunction normalise_ = nullptr;
  CUfunction sort_keys_ = nullptr;
  std::optional<Monitor> monitor_;
};

Card describe_card(int number) {
  CUdevice card = 0;
  std::array<char, 256> name{};
  CUuuid uuid{};
  std::size_t bytes = 0;
  check(cuDeviceGet(&card, number), "find a GPU");
  check(cuDeviceGetName(name.data(), name.size(), card), "name a GPU");
  check(cuDeviceGetUuid_v2(&uuid, card), "identify a GPU");
  check(cuDeviceTotalMem(&bytes, card), "measure a GPU's memory");
  int major = 0;
  int minor = 0;
  check(cuDeviceGetAttribute(&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, card),
        "date a GPU");
  check(cuDeviceGetAttribute(&minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, card),
        "date a GPU");
  if (std::pair(major, minor) < std::pair(7, 5)) {
    throw failed("GPU " + std::to_string(number) + " (" + name.data() +
                 ") has compute capability " + std::to_string(major) + "." + std::to_string(minor) +
                 ", and Stoker needs 7.5 of each that CUDA_VISIBLE_DEVICES leaves");
  }
  return {name.data(), {uuid.bytes, sizeof(uuid.bytes)}, bytes};
}

std::string version_text(int version) {
  return std::to_string(version / 1000) + "." + std::to_string(version % 1000 / 10);
}

int version_of_driver() {
  int version = 0;
  check(cuDriverGetVersion(&version), "ask for the driver's version");
  return version;
}

std::vector<Card> visible_cards() {
  int count = 0;
  if (const CUresult result = cuInit(0); result != CUDA_ERROR_NO_DEVICE) {
    check(result, "start CUDA");
    check(cuDeviceGetCount(&count), "count the GPUs");
  }
  if (const char* visible = std::getenv("CUDA_VISIBLE_DEVICES"); count == 0) {
    throw failed(visible == nullptr
                     ? "the driver finds no GPU"
                     : std::string("CUDA_VISIBLE_DEVICES='") + visible + "' leaves no GPU");
  }
  if (version_of_driver() / 1000 < CUDA_VERSION / 1000) {
    throw failed("the driver supports CUDA " + version_text(version_of_driver()) +
                 ", and Stoker was built with " + version_text(CUDA_VERSION) +
                 ", so it needs a newer driver, or a build with an older toolkit");
  }
  std::vector<Card> cards;
  cards.reserve(static_cast<std::size_t>(count));
  for (int number = 0; number < count; ++number) {
    cards.push_back(describe_card(number));
  }
  return cards;
}

}  // namespace

extern "C" __attribute__((visibility("default"))) const CudaModule stoker_cuda_module{
    visible_cards, [] { return version_text(version_of_driver()); },
    [](unsigned card) -> std::unique_ptr<Driver> { return std::make_unique<Cuda>(card); }};

}  // namespace stoker::device
