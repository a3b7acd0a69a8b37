// This file is the module gloo.so.
#include <gloo/allgather.h>
#include <gloo/allreduce.h>
#include <gloo/broadcast.h>
#include <gloo/transport/context.h>
#include <gloo/transport/tcp/device.h>
#include <gloo/types.h>
#include <sched.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <future>

#include "rank/collective/backend.hpp"

namespace stoker::collective {
namespace {

using Kind = ipc::Collective::Kind;

// Gloo's thread spins while another thread holds a connection's lock. If it preempted the holder,
// it would spin for a whole time slice. SCHED_BATCH keeps it from preempting.
std::shared_ptr<gloo::transport::Device> open_device(const std::string& host) {
  return std::async(std::launch::async,
                    [&] {
                      const sched_param unused{};

                      ::sched_setscheduler(0, SCHED_BATCH, &unused);
                      return gloo::transport::tcp::CreateDevice(host.c_str());
                    })
      .get();
}

// Gloo's own rendezvous needs a key-value store. This context needs one exchange of addresses.
class Pairs : public gloo::Context {
 public:
  Pairs(int rank, int ranks, const std::string& host) : gloo::Context(rank, ranks) {
    // The supervisor enforces the deadlines, since it knows when the job was suspended.
    setTimeout(std::chrono::hours(24 * 365));
    device_ = open_device(host);
    transportContext_ = device_->createContext(rank, ranks);
    transportContext_->setTimeout(getTimeout());
    for (int peer = 0; peer < ranks; ++peer) {
      if (peer != rank) {
        transportContext_->createPair(peer);
      }
    }
  }
};

// Minimum and maximum propagate a NaN from any rank, as a sum does.
template <class T, int reduction>
void combine(void* out, const void* left, const void* right, std::size_t count) {
  const T* first = static_cast<const T*>(left);
  std::transform(first, first + count, static_cast<const T*>(right), static_cast<T*>(out),
                 [](T a, T b) {
                   if constexpr (reduction == STOKER_SUM) {
                     return static_cast<T>(a + b);
                   } else {
                     return std::isnan(b) || (reduction == STOKER_MIN ? b < a : b > a) ? b : a;
                   }
                 });
}

std::uint16_t add_bfloat16(std::uint16_t a, std::uint16_t b) {
  const auto widened = [](std::uint32_t bits) { return std::bit_cast<float>(bits << 16U); };
  const auto bits = std::bit_cast<std::uint32_t>(widened(a) + widened(b));
  // This rounds to the nearest, and to even on a tie. A sum's NaN has no low bits that could carry.
  return static_cast<std::uint16_t>((bits + 0x7FFFU + (bits >> 16U & 1U)) >> 16U);
}

std::uint16_t add_float16(std::uint16_t a, std::uint16_t b) {
  gloo::float16 left;
  gloo::float16 right;
  left.x = a;
  right.x = b;
  return gloo::cpu_float2half_rn(gloo::cpu_half2float(left) + gloo::cpu_half2float(right)).x;
}

template <auto Add>
void sum_halves(void* out, const void* left, const void* right, std::size_t count) {
  const auto* first = static_cast<const std::uint16_t*>(left);
  std::transform(first, first + count, static_cast<const std::uint16_t*>(right),
                 static_cast<std::uint16_t*>(out), Add);
}

class GlooMesh : public Mesh {
 public:
  GlooMesh(unsigned rank, unsigned ranks, const std::string& host)
      : pairs_(std::make_shared<Pairs>(rank, ranks, host)) {}

  std::string address_for(unsigned rank) override {
    const std::vector<char> bytes = pairs_->getPair(static_cast<int>(rank))->address().bytes();
    return {bytes.begin(), bytes.end()};
  }

  void connect(const std::vector<std::string>& addresses) override {
    for (int peer = 0; peer < pairs_->size; ++peer) {
      if (peer != pairs_->rank) {
        const std::string& address = addresses.at(static_cast<std::size_t>(peer));
        pairs_->getPair(peer)->connect({address.begin(), address.end()});
      }
    }
  }

  void run(const Operation& operation) override {
    constexpr std::size_t small_bytes = 4096;
    const ipc::Collective::Form& form = operation.form;
    if (form.kind == Kind::barrier) {
      std::vector<char> marks(static_cast<std::size_t>(pairs_->size) + 1);
      gather_directly(&marks.back(), marks.data(), 1, operation.tag);
    } else if (form.count == 0) {
      return;
    } else if (form.kind == Kind::all_reduce) {
      all_reduce(operation);
    } else if (form.kind == Kind::broadcast) {
      gloo::BroadcastOptions options(pairs_);
      options.setOutput(static_cast<char*>(operation.data), operation.bytes());
      options.setRoot(static_cast<int>(form.argument));
      options.setTag(operation.tag);
      gloo::broadcast(options);
    } else if (operation.bytes() <= small_bytes) {
      gather_directly(operation.own, operation.data, operation.bytes(), operation.tag);
    } else {
      gloo::AllgatherOptions options(pairs_);
      options.setInput(static_cast<char*>(const_cast<void*>(operation.own)), operation.bytes());
      options.setOutput(static_cast<char*>(operation.data), operation.bytes() * ranks());
      options.setTag(operation.tag);
      gloo::allgather(options);
    }
  }

 private:
  std::size_t ranks() const { return static_cast<std::size_t>(pairs_->size); }

  // Sends to every peer in one hop, whereas Gloo's ring takes one hop for each rank.
  void gather_directly(const void* own, void* all, std::size_t bytes, std::uint32_t tag) {
    constexpr std::uint8_t prefix_that_gloo_leaves = 0x53;
    const auto slot = gloo::Slot::build(prefix_that_gloo_leaves, tag);
    const auto outgoing = pairs_->createUnboundBuffer(const_cast<void*>(own), bytes);
    const auto incoming = pairs_->createUnboundBuffer(all, bytes * ranks());
    for (int peer = 0; peer < pairs_->size; ++peer) {
      const std::size_t offset = static_cast<std::size_t>(peer) * bytes;
      if (peer == pairs_->rank) {
        std::memcpy(static_cast<char*>(all) + offset, own, bytes);
      } else {
        incoming->recv(peer, slot, offset, bytes);
        outgoing->send(peer, slot);
      }
    }
    for (std::size_t peers = 1; peers < ranks(); ++peers) {
      incoming->waitRecv();
      outgoing->waitSend();
    }
  }

  void all_reduce(const Operation& operation) {
    const bool is_wide = operation.form.type_bits == 64;
    if (operation.form.type_bits == 16) {
      all_reduce_with<std::uint16_t>(operation, operation.form.type_code == kDLBfloat
                                                    ? sum_halves<add_bfloat16>
                                                    : sum_halves<add_float16>);
    } else if (operation.form.type_code == kDLFloat) {
      is_wide ? all_reduce_as<double>(operation) : all_reduce_as<float>(operation);
    } else if (operation.form.type_code == kDLInt) {
      is_wide ? all_reduce_as<std::int64_t>(operation) : all_reduce_as<std::int32_t>(operation);
    } else {
      all_reduce_as<std::uint8_t>(operation);
    }
  }

  template <class T>
  void all_reduce_as(const Operation& operation) {
    constexpr std::array functions{combine<T, STOKER_SUM>, combine<T, STOKER_MIN>,
                                   combine<T, STOKER_MAX>};
    all_reduce_with<T>(operation, functions.at(operation.form.argument - STOKER_SUM));
  }

  template <class T>
  void all_reduce_with(const Operation& operation, gloo::AllreduceOptions::Func function) {
    gloo::AllreduceOptions options(pairs_);
    options.setOutput(static_cast<T*>(operation.data), operation.form.count);
    options.setReduceFunction(std::move(function));
    options.setTag(operation.tag);
    gloo::allreduce(options);
  }

  std::shared_ptr<gloo::Context> pairs_;
};

}  // namespace

extern "C" __attribute__((visibility("default"))) const OpenMesh stoker_gloo_module =
    [](unsigned rank, unsigned ranks, const std::string& host) -> std::unique_ptr<Mesh> {
  return std::make_unique<GlooMesh>(rank, ranks, host);
};

}  // namespace stoker::collective
