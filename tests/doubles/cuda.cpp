// libcuda.so.1, on the simulated device. It has DOUBLE_GPUS cards, and it notes each call that
// allocates or that would block on a real one.
#include <cuda.h>

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <vector>

#include "foundation/base/text.hpp"
#include "rank/device/simulated.hpp"
#include "script.hpp"

namespace {

using stoker::device::Direction;
using stoker::device::Event;
using stoker::device::Stream;

stoker::device::Driver& driver() {
  static auto* const one = stoker::device::open_simulated(0).release();
  return *one;
}

thread_local bool has_context = false;
std::map<const char*, std::size_t> pinned;

std::vector<std::string> visible_cards() {
  std::vector<std::string> all(stoker::parse_count(doubles::variable("DOUBLE_GPUS", "2")).value());
  std::ranges::generate(all, [number = 0]() mutable { return std::to_string(number++); });
  if (std::getenv("CUDA_VISIBLE_DEVICES") == nullptr) {
    return all;
  }
  std::vector<std::string> visible = stoker::split(doubles::variable("CUDA_VISIBLE_DEVICES"), ',');
  std::erase_if(visible,
                [&](const std::string& card) { return std::ranges::count(all, card) == 0; });
  return visible;
}

template <class Body>
CUresult anywhere(const char* function, Body body) {
  const auto result = static_cast<CUresult>(doubles::scripted_result(function));
  if (result == CUDA_SUCCESS) {
    body();
  }
  return result;
}

template <class Body>
CUresult in_context(const char* function, Body body) {
  return has_context ? anywhere(function, body) : CUDA_ERROR_INVALID_CONTEXT;
}

template <class Body>
CUresult costly(const char* function, Body body) {
  doubles::note(function);
  return in_context(function, body);
}

void* pointer(CUdeviceptr address) {
  return reinterpret_cast<void*>(address);  // NOLINT(performance-no-int-to-ptr)
}
Stream of(CUstream stream) { return reinterpret_cast<Stream>(stream); }
Event of(CUevent event) { return reinterpret_cast<Event>(event); }

CUresult copy(Direction direction, void* to, const void* from, std::size_t bytes, CUstream stream) {
  const char* host = static_cast<const char*>(direction == Direction::upload ? from : to);
  const bool is_pinned = std::ranges::any_of(pinned, [&](const auto& block) {
    return host >= block.first && host + bytes <= block.first + block.second;
  });
  if (direction != Direction::within && !is_pinned) {
    doubles::note("a copy with pageable memory");
  }
  return in_context("cuMemcpyAsync",
                    [&] { driver().copy(direction, to, from, bytes, of(stream)); });
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
CUresult cuGetErrorName(CUresult result, const char** name) {
  static const std::map<CUresult, const char*> names{
      {CUDA_ERROR_OUT_OF_MEMORY, "CUDA_ERROR_OUT_OF_MEMORY"},
      {CUDA_ERROR_ILLEGAL_ADDRESS, "CUDA_ERROR_ILLEGAL_ADDRESS"},
      {CUDA_ERROR_SYSTEM_DRIVER_MISMATCH, "CUDA_ERROR_SYSTEM_DRIVER_MISMATCH"}};
  *name = names.contains(result) ? names.at(result) : nullptr;
  return *name != nullptr ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}
CUresult cuGetErrorString(CUresult result, const char** text) {
  return cuGetErrorName(result, text);
}

CUresult cuInit(unsigned /*flags*/) {
  return visible_cards().empty() ? CUDA_ERROR_NO_DEVICE : anywhere("cuInit", [] {});
}
CUresult cuDriverGetVersion(int* version) {
  *version = std::stoi(doubles::variable("DOUBLE_DRIVER", std::to_string(CUDA_VERSION).c_str()));
  return CUDA_SUCCESS;
}
CUresult cuDeviceGetCount(int* count) {
  *count = static_cast<int>(visible_cards().size());
  return CUDA_SUCCESS;
}
CUresult cuDeviceGet(CUdevice* card, int number) {
  if (number >= std::ssize(visible_cards())) {
    return CUDA_ERROR_INVALID_DEVICE;
  }
  *card = std::stoi(visible_cards()[static_cast<std::size_t>(number)]);
  return CUDA_SUCCESS;
}
CUresult cuDeviceGetName(char* name, int size, CUdevice /*card*/) {
  std::snprintf(name, static_cast<std::size_t>(size), "Test Double");
  return CUDA_SUCCESS;
}
CUresult cuDeviceGetPCIBusId(char* id, int size, CUdevice card) {
  return cuDeviceGetName(id, size, card);
}
CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice /*card*/) {
  const int capability = std::stoi(doubles::variable("DOUBLE_CAPABILITY", "75"));
  *value =
      attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR ? capability / 10 : capability % 10;
  return CUDA_SUCCESS;
}
CUresult cuDeviceGetUuid_v2(CUuuid* uuid, CUdevice card) {
  std::memset(uuid, card, sizeof(*uuid));
  return CUDA_SUCCESS;
}
CUresult cuDeviceTotalMem(std::size_t* bytes, CUdevice /*card*/) {
  *bytes = std::size_t{16} << 30U;
  return CUDA_SUCCESS;
}
CUresult cuMemGetInfo(std::size_t* free, std::size_t* total) {
  return in_context("cuMemGetInfo", [&] {
    cuDeviceTotalMem(total, 0);
    *free = *total - driver().usage().memory_bytes;
  });
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice card) {
  doubles::note("GPU " + std::to_string(card));
  return anywhere("cuDevicePrimaryCtxRetain",
                  [&] { *context = reinterpret_cast<CUcontext>(&driver()); });
}
CUresult cuCtxSetCurrent(CUcontext context) {
  has_context = context != nullptr;
  return CUDA_SUCCESS;
}
CUresult cuModuleLoadData(CUmodule* /*module*/, const void* image) {
  constexpr std::uint32_t fatbin_magic = 0xBA55ED50;
  return *static_cast<const std::uint32_t*>(image) == fatbin_magic
             ? costly("cuModuleLoadData", [] {})
             : CUDA_ERROR_INVALID_IMAGE;
}
CUresult cuModuleGetFunction(CUfunction* function, CUmodule /*module*/, const char* name) {
  return in_context("cuModuleGetFunction",
                    [&] { *function = reinterpret_cast<CUfunction>(const_cast<char*>(name)); });
}

CUresult cuStreamCreate(CUstream* stream, unsigned /*flags*/) {
  return costly("cuStreamCreate",
                [&] { *stream = reinterpret_cast<CUstream>(driver().new_stream()); });
}
CUresult cuEventCreate(CUevent* event, unsigned /*flags*/) {
  return costly("cuEventCreate", [&] { *event = reinterpret_cast<CUevent>(driver().new_event()); });
}
CUresult cuEventRecord(CUevent event, CUstream stream) {
  return in_context("cuEventRecord", [&] { driver().record(of(event), of(stream)); });
}
CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned /*flags*/) {
  return in_context("cuStreamWaitEvent", [&] {
    static const bool obeys = doubles::variable("DOUBLE_IGNORES_WAITS").empty();
    if (obeys) {
      driver().make_wait(of(stream), of(event));
    }
  });
}
CUresult cuEventQuery(CUevent event) {
  const CUresult result = in_context("cuEventQuery", [] {});
  return result != CUDA_SUCCESS || driver().is_done(of(event)) ? result : CUDA_ERROR_NOT_READY;
}

CUresult cuMemAlloc(CUdeviceptr* address, std::size_t bytes) {
  return costly("cuMemAlloc",
                [&] { *address = reinterpret_cast<CUdeviceptr>(driver().allocate(bytes)); });
}
CUresult cuMemFree(CUdeviceptr address) {
  return costly("cuMemFree", [&] { driver().release(pointer(address)); });
}
CUresult cuMemHostAlloc(void** data, std::size_t bytes, unsigned /*flags*/) {
  return costly("cuMemHostAlloc", [&] {
    pinned[static_cast<char*>(*data = driver().allocate_pinned(bytes))] = bytes;
  });
}
CUresult cuMemFreeHost(void* data) {
  return costly("cuMemFreeHost", [&] {
    pinned.erase(static_cast<char*>(data));
    driver().release_pinned(data);
  });
}
CUresult cuMemHostRegister(void* data, std::size_t bytes, unsigned /*flags*/) {
  return pinned.contains(static_cast<char*>(data))
             ? CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED
             : costly("cuMemHostRegister", [&] { pinned[static_cast<char*>(data)] = bytes; });
}
CUresult cuMemHostUnregister(void* data) {
  return pinned.erase(static_cast<char*>(data)) > 0 ? costly("cuMemHostUnregister", [] {})
                                                    : CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED;
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, std::size_t bytes, CUstream stream) {
  return copy(Direction::upload, pointer(to), from, bytes, stream);
}
CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, std::size_t bytes, CUstream stream) {
  return copy(Direction::download, to, pointer(from), bytes, stream);
}
CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, std::size_t bytes, CUstream stream) {
  return copy(Direction::within, pointer(to), pointer(from), bytes, stream);
}
CUresult cuMemsetD8Async(CUdeviceptr address, unsigned char /*zero*/, std::size_t bytes,
                         CUstream stream) {
  return in_context("cuMemsetD8Async", [&] { driver().zero(pointer(address), bytes, of(stream)); });
}
CUresult cuLaunchKernel(CUfunction function, unsigned blocks, unsigned /*blocks_y*/,
                        unsigned /*blocks_z*/, unsigned threads, unsigned /*threads_y*/,
                        unsigned /*threads_z*/, unsigned /*shared_bytes*/, CUstream stream,
                        void** arguments, void** /*extra*/) {
  if (blocks == 0 || threads == 0 || threads > 1024) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  return in_context("cuLaunchKernel", [&] {
    if (std::strcmp(reinterpret_cast<const char*>(function), "stoker_normalise") == 0) {
      driver().normalise(*static_cast<stoker::device::Normalise*>(arguments[0]), of(stream));
    } else {
      driver().convert(*static_cast<stoker::device::SortKeys*>(arguments[0]), of(stream));
    }
  });
}
CUresult cuLaunchHostFunc(CUstream stream, CUhostFn work, void* context) {
  return in_context("cuLaunchHostFunc", [&] { driver().enqueue(work, context, of(stream)); });
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
