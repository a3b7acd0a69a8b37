#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "foundation/os/work_queue.hpp"
#include "ipc/child.hpp"
#include "rank/collective/device_link.hpp"

namespace stoker::collective {

// Runs a rank's collectives. With a single rank, it loads no module and starts no thread.
class World {
 public:
  // Connects to the other ranks, whose addresses come from the supervisor. `device` may be null.
  World(ipc::Child& child, unsigned ranks, device::Device* device);
  World(const World&) = delete;
  World& operator=(const World&) = delete;

  unsigned rank() const { return rank_; }
  unsigned ranks() const { return ranks_; }

  // The log of collectives labels later entries with this step.
  void set_step(std::uint64_t step) { step_ = step; }

  // stoker/abi/collective.h documents these functions.
  stoker_ticket all_reduce(const DLTensor& tensor, stoker_reduction reduction);
  stoker_ticket broadcast(const DLTensor& tensor, unsigned root);
  stoker_ticket all_gather(const DLTensor& own, const DLTensor& all);
  stoker_ticket barrier();
  void wait(stoker_ticket ticket);

  // An exchange is an all-gather of strings of any length.
  struct Exchange {
    stoker_ticket ticket = 0;
    std::shared_ptr<std::vector<std::string>> texts;
  };
  Exchange begin_exchange(std::string own);
  std::vector<std::string> finish(const Exchange& exchange);
  // Returns rank 0's string on every rank.
  std::string share(std::string own) { return finish(begin_exchange(std::move(own))).front(); }

  // This is the final barrier. It never throws, since a peer may exit as soon as it has passed.
  void final_barrier() noexcept;

  // Sets up device collectives. The first one calls this if needed, so NCCL is never loaded here
  // for a model that brings its own process group, or for a single rank.
  void link_devices();

  PeerWait& peer_wait() { return peer_wait_; }
  // Returns how long this rank has waited for other ranks, on the host or on the device.
  double waited_seconds() const;

 private:
  void connect(ipc::Child& child);
  ipc::Collective::Form form_of(ipc::Collective::Kind kind, const DLTensor& tensor,
                                std::uint32_t argument) const;
  stoker_ticket issue(Operation operation);
  stoker_ticket enter_in_log(Operation& operation);
  void post(stoker_ticket ticket, std::function<void()> job);
  // Returns false if the mesh has failed.
  bool await_jobs(std::uint64_t count);

  unsigned rank_;
  unsigned ranks_;
  device::Device* device_;
  ipc::CollectiveLog* log_;
  PeerWait peer_wait_;
  std::uint64_t step_ = 0;

  std::shared_ptr<Mesh> mesh_;
  std::optional<os::WorkQueue> queue_;
  std::uint64_t posted_jobs_ = 0;
  std::deque<stoker_ticket> unfinished_;  // tickets of the most recently posted jobs
  std::optional<DeviceLink> device_link_;
};

}  // namespace stoker::collective
