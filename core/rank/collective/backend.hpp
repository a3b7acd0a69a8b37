// The interfaces that the modules gloo.so and nccl.so implement. They throw a Failure if no peer
// can be the cause of an error, and otherwise another std::exception.
#pragma once

#include <stoker/abi/collective.h>

#include <memory>
#include <string>
#include <vector>

#include "ipc/collectives.hpp"
#include "rank/device/driver.hpp"

namespace stoker::collective {

struct Operation {
  ipc::Collective::Form form;
  void* data = nullptr;
  const void* own = nullptr;  // this rank's input to an all-gather
  // A hash of all collectives so far, so that ranks which diverge wait instead of mixing data.
  std::uint32_t tag = 0;

  std::size_t bytes() const { return form.count * (form.type_bits / 8U); }
};

// Runs collectives on host memory.
class Mesh {
 public:
  Mesh() = default;
  Mesh(const Mesh&) = delete;
  Mesh& operator=(const Mesh&) = delete;
  virtual ~Mesh() = default;

  // address_for() returns our address for `rank`. connect() takes each peer's address for us.
  virtual std::string address_for(unsigned rank) = 0;
  virtual void connect(const std::vector<std::string>& addresses) = 0;

  // Blocks without a timeout. Threads may run different operations at once.
  virtual void run(const Operation& operation) = 0;
};

// The mesh listens at the numeric address `host`, on ports that the kernel chooses.
using OpenMesh = std::unique_ptr<Mesh> (*)(unsigned rank, unsigned ranks, const std::string& host);
inline constexpr const char* gloo_symbol = "stoker_gloo_module";

// Runs collectives on device memory. No call blocks: poll is_ready() after join() and enqueue().
class Fabric {
 public:
  Fabric() = default;
  Fabric(const Fabric&) = delete;
  Fabric& operator=(const Fabric&) = delete;
  virtual ~Fabric() = default;

  // Rank 0 calls this, and every rank then passes the result to join().
  virtual std::string new_id() = 0;
  virtual void join(const std::string& id, unsigned rank, unsigned ranks) = 0;
  virtual void enqueue(const Operation& operation, device::Stream stream) = 0;
  // Throws if background work has failed.
  virtual bool is_ready() = 0;
};

struct NcclModule {
  std::string (*version)();
  std::unique_ptr<Fabric> (*open)();
};
inline constexpr const char* nccl_symbol = "stoker_nccl_module";

}  // namespace stoker::collective
