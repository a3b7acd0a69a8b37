// What the modules gloo.so and nccl.so do. They throw a Failure where no peer can be the cause, and
// otherwise any other std::exception.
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
  const void* own = nullptr;  // for an all-gather
  // Of all collectives so far, so that ranks which have strayed wait instead of mixing their data.
  std::uint32_t tag = 0;

  std::size_t bytes() const { return form.count * (form.type_bits / 8U); }
};

// Among the ranks' host memories.
class Mesh {
 public:
  Mesh() = default;
  Mesh(const Mesh&) = delete;
  Mesh& operator=(const Mesh&) = delete;
  virtual ~Mesh() = default;

  // Where `rank` is to reach us; and, from each rank, where we are to reach it.
  virtual std::string address_for(unsigned rank) = 0;
  virtual void connect(const std::vector<std::string>& addresses) = 0;

  // Blocks for as long as it takes. Threads may run different operations at once.
  virtual void run(const Operation& operation) = 0;
};

// It listens at the numeric address `host`, on ports of the kernel's choice.
using OpenMesh = std::unique_ptr<Mesh> (*)(unsigned rank, unsigned ranks, const std::string& host);
inline constexpr const char* gloo_symbol = "stoker_gloo_module";

// Among the ranks' devices. Nothing waits: after join() and enqueue(), poll is_ready().
class Fabric {
 public:
  Fabric() = default;
  Fabric(const Fabric&) = delete;
  Fabric& operator=(const Fabric&) = delete;
  virtual ~Fabric() = default;

  // On rank 0; every rank then joins with it.
  virtual std::string new_id() = 0;
  virtual void join(const std::string& id, unsigned rank, unsigned ranks) = 0;
  virtual void enqueue(const Operation& operation, device::Stream stream) = 0;
  // Throws what has gone wrong in the background.
  virtual bool is_ready() = 0;
};

struct NcclModule {
  std::string (*version)();
  std::unique_ptr<Fabric> (*open)();
};
inline constexpr const char* nccl_symbol = "stoker_nccl_module";

}  // namespace stoker::collective
