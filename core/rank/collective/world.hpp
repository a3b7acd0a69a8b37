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

// A rank's part in the collectives. One rank is a world of one, with no module and no thread.
class World {
 public:
  // Meets the other ranks, through the supervisor. `device` may be null.
  World(ipc::Child& child, unsigned ranks, device::Device* device);
  World(const World&) = delete;
  World& operator=(const World&) = delete;
  ~World() = default;

  unsigned rank() const { return rank_; }
  unsigned ranks() const { return ranks_; }

  // For the collectives' log.
  void set_step(std::uint64_t step) { step_ = step; }

  // These are as in abi/collective.h.
  stoker_ticket all_reduce(const DLTensor& tensor, stoker_reduction reduction);
  stoker_ticket broadcast(const DLTensor& tensor, unsigned root);
  stoker_ticket all_gather(const DLTensor& own, const DLTensor& all);
  stoker_ticket barrier();
  void wait(stoker_ticket ticket);

  // An all-gather of texts of any length.
  struct Exchange {
    stoker_ticket ticket = 0;
    std::shared_ptr<std::vector<std::string>> texts;
  };
  Exchange begin_exchange(std::string own);
  std::vector<std::string> finish(const Exchange& exchange);
  // Rank 0's text.
  std::string share(std::string own) { return finish(begin_exchange(std::move(own))).front(); }

  // The last collective. A peer may leave as soon as it is through, so nothing is thrown.
  void part() noexcept;

  // Otherwise the first collective on the device does it, so that a model which brings its own
  // process group never has NCCL loaded here. One rank needs none at all.
  void link_devices();

  Contact& contact() { return contact_; }
  // For other ranks, on the host or the device.
  double waited_seconds() const;

 private:
  void connect(ipc::Child& child);
  ipc::Collective::Form form_of(ipc::Collective::Kind kind, const DLTensor& tensor,
                                std::uint32_t argument) const;
  stoker_ticket issue(Operation operation);
  stoker_ticket enter_in_log(Operation& operation);
  void post(stoker_ticket ticket, std::function<void()> job);
  // False if the mesh has failed.
  bool await_jobs(std::uint64_t count);

  unsigned rank_;
  unsigned ranks_;
  device::Device* device_;
  ipc::CollectiveLog* log_;
  Contact contact_;
  std::uint64_t step_ = 0;

  std::shared_ptr<Mesh> mesh_;
  std::optional<os::WorkQueue> queue_;
  std::uint64_t posted_jobs_ = 0;
  std::deque<stoker_ticket> unfinished_;  // of the last jobs that were posted
  std::optional<DeviceLink> device_link_;
};

}  // namespace stoker::collective
