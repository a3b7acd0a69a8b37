#include "rank/collective/world.hpp"

#include <fmt/core.h>
#include <stoker/abi/random.h>

#include <algorithm>
#include <cstring>
#include <stoker/cpp/tensor.hpp>

#include "foundation/os/module.hpp"
#include "foundation/os/random.hpp"

namespace stoker::collective {
namespace {

using Kind = ipc::Collective::Kind;
using Form = ipc::Collective::Form;

// Most strings fit into the first round, which also carries their lengths.
std::vector<std::string> exchange_texts(Mesh& mesh, const std::string& own, unsigned ranks,
                                        std::uint32_t tag) {
  constexpr std::size_t first_round_bytes = 512;
  const std::uint64_t length = own.size();
  std::string framed = std::string(reinterpret_cast<const char*>(&length), sizeof(length)) + own;
  framed.resize(std::max(framed.size(), first_round_bytes));
  for (std::size_t bytes = first_round_bytes;; ++tag) {
    std::string all(bytes * ranks, '\0');
    mesh.run({{bytes, 0, Kind::all_gather, kDLUInt, 8}, all.data(), framed.data(), tag});
    std::vector<std::string> texts;
    std::size_t needed = 0;
    for (std::size_t start = 0; start < all.size(); start += bytes) {
      std::uint64_t theirs = 0;
      std::memcpy(&theirs, &all[start], sizeof(theirs));
      needed = std::max<std::size_t>(needed, sizeof(theirs) + theirs);
      texts.push_back(all.substr(start + sizeof(theirs), theirs));
    }
    if (needed <= bytes) {
      return texts;
    }
    bytes = needed;
    framed.resize(bytes);
  }
}

bool can_reduce(DLDataType dtype, stoker_reduction reduction) {
  if (same_dtype(dtype, f16) || same_dtype(dtype, bf16)) {
    return reduction == STOKER_SUM;
  }
  const bool is_word = dtype.bits == 32 || dtype.bits == 64;
  return dtype.code == kDLUInt ? dtype.bits == 8
                               : is_word && (dtype.code == kDLFloat || dtype.code == kDLInt);
}

}  // namespace

World::World(ipc::Child& child, unsigned ranks, device::Device* device)
    : rank_(child.rank()),
      ranks_(ranks),
      device_(device),
      log_(&child.status().collectives),
      peer_wait_(child.board(), child.status().main) {
  if (ranks > 1) {
    connect(child);
  }
}

void World::connect(ipc::Child& child) {
  const auto open = *static_cast<const OpenMesh*>(os::load_module("gloo", gloo_symbol, "Gloo"));
  const std::string host = child.job().place.address;
  const std::string proof = os::random_token();
  std::vector<std::string> addresses;
  try {
    mesh_ = open(rank_, ranks_, host);
    for (unsigned peer = 0; peer < ranks_; ++peer) {
      addresses.push_back(peer == rank_ ? "" : mesh_->address_for(peer));
    }
  } catch (const std::exception& thrown) {
    throw failed(fmt::format("Gloo cannot listen at {}: {}", host, thrown.what()));
  }
  child.send(ipc::ListeningAt{rank_, proof, addresses});
  std::optional<ipc::PeerAddresses> peers;
  peer_wait_.wait_until([&] {
    child.channel().wait_a_moment();
    return (peers = child.channel().poll<ipc::PeerAddresses>()).has_value();
  });

  queue_.emplace("stoker-gloo");
  post(0, [mesh = mesh_, addresses = peers->addresses] { mesh->connect(addresses); });
  // Gloo accepts whoever connects first, so check tokens that only ranks and supervisors know.
  if (finish(begin_exchange(proof)) != peers->proofs) {
    throw Failure(Failure::Kind::transient,
                  "something that doesn't belong to the run has connected in place of a rank");
  }
}

Form World::form_of(Kind kind, const DLTensor& tensor, std::uint32_t argument) const {
  const bool on_device = tensor.device.device_type != kDLCPU;
  if (on_device &&
      (device_ == nullptr || tensor.device.device_type != device_->driver().where().device_type)) {
    throw failed("a collective's tensor must be in host memory, or on the rank's device");
  }
  if (!is_contiguous(tensor) || tensor.dtype.lanes != 1 || tensor.dtype.bits % 8 != 0) {
    throw failed("a collective's tensor must be contiguous, with elements of whole bytes");
  }
  return {element_count(tensor), argument, kind, tensor.dtype.code, tensor.dtype.bits, on_device};
}

stoker_ticket World::all_reduce(const DLTensor& tensor, stoker_reduction reduction) {
  if (!can_reduce(tensor.dtype, reduction) || reduction < STOKER_SUM || reduction > STOKER_MAX) {
    throw failed(
        "an all-reduce is a sum, min or max of float32, float64, int32, int64 or uint8, or a sum "
        "of float16 or bfloat16");
  }
  return issue(
      {form_of(Kind::all_reduce, tensor, static_cast<std::uint32_t>(reduction)), data_of(tensor)});
}

stoker_ticket World::broadcast(const DLTensor& tensor, unsigned root) {
  if (root >= ranks_) {
    throw failed(fmt::format("a broadcast's root must be below {}, and is {}", ranks_, root));
  }
  return issue({form_of(Kind::broadcast, tensor, root), data_of(tensor)});
}

stoker_ticket World::all_gather(const DLTensor& own, const DLTensor& all) {
  const Form form = form_of(Kind::all_gather, own, 0);
  Form whole = form;
  whole.count *= ranks_;
  if (form_of(Kind::all_gather, all, 0) != whole) {
    throw failed(fmt::format("{} needs {} of the same for its result", form.text(), whole.count));
  }
  return issue({form, data_of(all), data_of(own)});
}

stoker_ticket World::barrier() { return issue({}); }

stoker_ticket World::enter_in_log(Operation& operation) {
  const stoker_ticket ticket = log_->issue(operation.form, step_);
  operation.tag = static_cast<std::uint32_t>(log_->digest());
  return ticket;
}

stoker_ticket World::issue(Operation operation) {
  const bool on_device = operation.form.on_device;
  if (on_device && ranks_ > 1) {
    link_devices();
  }
  // Limit the backlog, so that a collective which the other ranks never join stays in the log.
  constexpr std::uint64_t most_unfinished = ipc::CollectiveLog::capacity / 2;
  if (queue_ && posted_jobs_ > most_unfinished && !await_jobs(posted_jobs_ - most_unfinished)) {
    peer_wait_.report_lost_peer(queue_->failure()->what());
  }
  const stoker_ticket ticket = enter_in_log(operation);
  if (on_device && device_link_) {
    device_link_->issue(ticket, operation);
  } else if (ranks_ > 1) {
    post(ticket, [mesh = mesh_, operation] { mesh->run(operation); });
  } else {
    if (operation.own != nullptr && on_device) {
      device_->driver().copy(device::Direction::within, operation.data, operation.own,
                             operation.bytes(), device_->stream());
    } else if (operation.own != nullptr) {
      std::memcpy(operation.data, operation.own, operation.bytes());
    }
    log_->complete(ticket);
  }
  return ticket;
}

void World::link_devices() {
  const bool is_cuda = device_->driver().where().device_type == kDLCUDA;
  if (device_link_ || (!is_cuda && ranks_ == 1)) {
    return;
  }
  std::unique_ptr<Fabric> fabric;
  try {
    fabric = is_cuda ? nccl().open() : simulated_fabric(mesh_, device_->driver());
  } catch (const Failure& failure) {
    throw bad_input(
        fmt::format("several GPUs need NCCL, but {}; install it, or set "
                    "runtime.ranks = 1",
                    failure.what()));
  }
  device_link_.emplace(*device_, std::move(fabric), peer_wait_, *log_);
  device_link_->join(rank_, ranks_, [this](std::string id) { return share(std::move(id)); });
}

void World::post(stoker_ticket ticket, std::function<void()> job) {
  for (const std::uint64_t left = posted_jobs_ - queue_->finished_jobs();
       unfinished_.size() > left;) {
    unfinished_.pop_front();
  }
  unfinished_.push_back(ticket);
  ++posted_jobs_;
  queue_->post([log = log_, ticket, job = std::move(job)] {
    job();
    if (ticket != 0) {
      log->complete(ticket);
    }
  });
}

bool World::await_jobs(std::uint64_t count) {
  constexpr double moment_seconds = 0.05;
  if (queue_->finished_jobs() < count) {
    peer_wait_.wait_until([&] {
      return queue_->wait_for_backlog(posted_jobs_ - count, moment_seconds) || queue_->failure();
    });
  }
  return !queue_->failure();
}

void World::wait(stoker_ticket ticket) {
  if (ticket == 0 || ticket > log_->issued()) {
    throw failed(fmt::format("no collective has the ticket {}", ticket));
  }
  if ((device_link_ && device_link_->order_after(ticket)) || !queue_) {
    return;
  }
  const auto later =
      static_cast<std::uint64_t>(unfinished_.end() - std::ranges::upper_bound(unfinished_, ticket));
  const bool is_queued = std::ranges::binary_search(unfinished_, ticket);
  if (!await_jobs(is_queued ? posted_jobs_ - later : 0)) {
    peer_wait_.report_lost_peer(queue_->failure()->what());
  }
}

World::Exchange World::begin_exchange(std::string own) {
  Exchange exchange{0, std::make_shared<std::vector<std::string>>()};
  exchange.texts->push_back(std::move(own));
  if (ranks_ > 1) {
    Operation operation{{.kind = Kind::agreement}};
    exchange.ticket = enter_in_log(operation);
    post(exchange.ticket,
         [mesh = mesh_, texts = exchange.texts, ranks = ranks_, tag = operation.tag] {
           *texts = exchange_texts(*mesh, texts->front(), ranks, tag);
         });
  }
  return exchange;
}

std::vector<std::string> World::finish(const Exchange& exchange) {
  if (exchange.ticket != 0) {
    wait(exchange.ticket);
  }
  return std::move(*exchange.texts);
}

void World::final_barrier() noexcept {
  try {
    if (ranks_ > 1) {
      begin_exchange("");
      await_jobs(posted_jobs_);
    }
  } catch (const std::exception&) {
    return;  // the run has failed, and the supervisor knows why
  }
}

double World::waited_seconds() const {
  return peer_wait_.waited_seconds() + (device_ != nullptr ? device_->seconds_behind_ranks() : 0);
}

}  // namespace stoker::collective
