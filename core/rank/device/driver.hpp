// The interface that each kind of device implements. Each function makes one or two driver calls,
// so the ordering logic is in the callers, and is tested without a GPU. Errors throw Failure.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "foundation/base/failure.hpp"
#include "rank/device/normalise.hpp"
#include "rank/device/sort_keys.hpp"

namespace stoker::device {

using Stream = struct OpaqueStream*;
using Event = struct OpaqueEvent*;

enum class Direction { upload, download, within };

struct Usage {
  std::uint64_t memory_bytes = 0;
  std::optional<double> busy_share;
};

// Streams and events last as long as the driver. Only usage() may be called from another thread.
class Driver {
 public:
  Driver() = default;
  Driver(const Driver&) = delete;
  Driver& operator=(const Driver&) = delete;
  virtual ~Driver() = default;

  virtual DLDevice where() const = 0;

  virtual Stream new_stream() = 0;
  virtual Event new_event() = 0;
  virtual void record(Event event, Stream stream) = 0;
  // Both calls refer to the event's latest record(). An event that was never recorded is done.
  virtual void make_wait(Stream stream, Event event) = 0;
  virtual bool is_done(Event event) = 0;

  virtual void* allocate(std::size_t bytes) = 0;
  virtual void release(void* data) = 0;
  virtual void* allocate_pinned(std::size_t bytes) = 0;
  virtual void release_pinned(void* data) = 0;
  // Returns false if the driver refuses to pin this mapping.
  virtual bool pin(void* data, std::size_t bytes) = 0;
  virtual void unpin(void* data) = 0;

  // These functions only queue their work, provided that host memory is pinned.
  virtual void copy(Direction direction, void* to, const void* from, std::size_t bytes,
                    Stream stream) = 0;
  virtual void zero(void* data, std::size_t bytes, Stream stream) = 0;
  virtual void normalise(const Normalise& work, Stream stream) = 0;
  virtual void convert(const SortKeys& work, Stream stream) = 0;
  virtual void enqueue(void (*work)(void*), void* context, Stream stream) = 0;

  // These two functions mark a range in a profiler's timeline.
  virtual void begin_range(const char* name) = 0;
  virtual void end_range() = 0;

  virtual Usage usage() = 0;
};

struct Card {
  std::string name;
  std::string uuid;
  std::uint64_t memory_bytes = 0;
};

// cuda.so exports this struct under the name `cuda_symbol`.
struct CudaModule {
  // Returns the GPUs that CUDA_VISIBLE_DEVICES allows. Throws if there are none.
  std::vector<Card> (*cards)();
  // Returns a version such as "13.0".
  std::string (*driver_version)();
  std::unique_ptr<Driver> (*open)(unsigned card);
};

inline constexpr const char* cuda_symbol = "stoker_cuda_module";

}  // namespace stoker::device
