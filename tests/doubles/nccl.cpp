// libnccl.so.2, through a file in the current folder. As with a real communicator that doesn't
// block, work reaches its stream only when it is polled, and waits for a lost peer for ever.
#include <cuda.h>
#include <nccl.h>
#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstdio>
#include <cstring>
#include <functional>
#include <memory>

#include "script.hpp"

struct ncclComm {
  static constexpr std::size_t part_bytes = 4U << 20U;

  std::size_t rank;
  std::size_t ranks;
  char* shared;  // a part for each rank, and then the count of arrivals
  std::size_t meetings = 0;
  std::function<void()> pending{};

  char* part(std::size_t of) const { return shared + of * part_bytes; }
  std::atomic<std::size_t>& arrivals() const {
    return *reinterpret_cast<std::atomic<std::size_t>*>(part(ranks));
  }

  void meet() {
    ++meetings;
    for (++arrivals(); arrivals() < meetings * ranks;) {
      ::usleep(50);
    }
  }

  ncclResult_t queue(const char* function, const void* own, std::size_t bytes, cudaStream_t stream,
                     const std::function<void()>& read_parts) {
    if (const int result = doubles::scripted_result(function); result != 0 || pending) {
      return pending ? ncclInvalidUsage : static_cast<ncclResult_t>(result);
    }
    using Job = std::function<void()>;
    const Job job = [=, this] {
      std::memcpy(part(rank), own, bytes);
      meet();
      read_parts();
      meet();
    };
    pending = [=] {
      cuLaunchHostFunc(
          stream, [](void* context) { (*std::unique_ptr<Job>(static_cast<Job*>(context)))(); },
          new Job(job));
    };
    return ncclInProgress;
  }
};

namespace {

template <class T>
ncclResult_t all_reduce(const void* own, void* result, std::size_t count, ncclRedOp_t reduction,
                        ncclComm_t comm, cudaStream_t stream) {
  return comm->queue("ncclAllReduce", own, count * sizeof(T), stream, [=] {
    T* out = static_cast<T*>(std::memcpy(result, comm->part(0), count * sizeof(T)));
    for (std::size_t rank = 1; rank < comm->ranks; ++rank) {
      std::transform(out, out + count, reinterpret_cast<T*>(comm->part(rank)), out, [=](T a, T b) {
        // NCCL compares floats with fmin and fmax, which drop a NaN.
        const T extreme = std::isnan(a)          ? b
                          : reduction == ncclMin ? std::min(a, b)
                                                 : std::max(a, b);
        return reduction == ncclSum ? static_cast<T>(a + b) : extreme;
      });
    }
  });
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
ncclResult_t ncclGetVersion(int* version) {
  *version = 29901;
  return ncclSuccess;
}
const char* ncclGetErrorString(ncclResult_t /*result*/) { return "a scripted result"; }
const char* ncclGetLastError(ncclComm_t /*comm*/) { return "its detail"; }

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  std::snprintf(id->internal, sizeof(id->internal), "nccl-%d", ::getpid());
  return ncclSuccess;
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t* comm, int ranks, ncclUniqueId id, int rank,
                                    ncclConfig_t* config) {
  doubles::note("NCCL on " + doubles::variable("NCCL_SOCKET_IFNAME"));
  doubles::note("NVLS " + doubles::variable("NCCL_NVLS_ENABLE", "by default"));
  const std::size_t bytes = static_cast<std::size_t>(ranks + 1) * ncclComm::part_bytes;
  const int fd = ::open(id.internal, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
  if (config->blocking != 0 || ::ftruncate(fd, static_cast<off_t>(bytes)) != 0) {
    return ncclInvalidUsage;
  }
  *comm = new ncclComm{
      static_cast<std::size_t>(rank), static_cast<std::size_t>(ranks),
      static_cast<char*>(::mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0))};
  ::close(fd);
  (*comm)->pending = [] {};
  return ncclInProgress;
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t* state) {
  *state = static_cast<ncclResult_t>(doubles::scripted_result("ncclCommGetAsyncError"));
  if (*state == ncclSuccess && comm->pending) {
    std::exchange(comm->pending, nullptr)();
    *state = ncclInProgress;
  }
  return ncclSuccess;
}

ncclResult_t ncclCommAbort(ncclComm_t /*comm*/) {
  return static_cast<ncclResult_t>(doubles::scripted_result("ncclCommAbort"));
}

ncclResult_t ncclAllReduce(const void* own, void* result, std::size_t count, ncclDataType_t type,
                           ncclRedOp_t reduction, ncclComm_t comm, cudaStream_t stream) {
  const std::map<ncclDataType_t, decltype(&all_reduce<float>)> by_type{
      {ncclFloat32, all_reduce<float>},
      {ncclFloat64, all_reduce<double>},
      {ncclInt32, all_reduce<std::int32_t>},
      {ncclInt64, all_reduce<std::int64_t>},
      {ncclUint8, all_reduce<std::uint8_t>}};
  return by_type.at(type)(own, result, count, reduction, comm, stream);
}

ncclResult_t ncclBroadcast(const void* own, void* result, std::size_t bytes, ncclDataType_t type,
                           int root, ncclComm_t comm, cudaStream_t stream) {
  return type != ncclUint8
             ? ncclInvalidArgument
             : comm->queue("ncclBroadcast", own, bytes, stream, [=] {
                 std::memcpy(result, comm->part(static_cast<std::size_t>(root)), bytes);
               });
}

ncclResult_t ncclAllGather(const void* own, void* result, std::size_t bytes, ncclDataType_t type,
                           ncclComm_t comm, cudaStream_t stream) {
  return type != ncclUint8
             ? ncclInvalidArgument
             : comm->queue("ncclAllGather", own, bytes, stream, [=] {
                 for (std::size_t rank = 0; rank < comm->ranks; ++rank) {
                   std::memcpy(static_cast<char*>(result) + rank * bytes, comm->part(rank), bytes);
                 }
               });
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
