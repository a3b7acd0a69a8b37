// Collectives among the ranks. abi/collective.h has the contracts.
//
//   world.wait(world.all_reduce(std::span(gradient)));
#pragma once

#include <span>
#include <stoker/cpp/host.hpp>
#include <stoker/cpp/tensor.hpp>

namespace stoker {

class World {
 public:
  // Only models and hooks have collectives. `memory` is the device of the values that you pass.
  explicit World(const Host& host, DLDevice memory = {kDLCPU, 0})
      : raw_(static_cast<const stoker_collective*>(host.extension(STOKER_COLLECTIVE_EXTENSION))),
        memory_(memory) {
    if (raw_ == nullptr) {
      throw Error(STOKER_FAILED, "only the instance of a model or a hook can use collectives");
    }
  }

  template <class T>
  [[nodiscard]] stoker_ticket all_reduce(std::span<T> values,
                                         stoker_reduction reduction = STOKER_SUM) const {
    return issue(raw_->all_reduce, &Flat(values, memory_).tensor(), reduction);
  }

  template <class T>
  [[nodiscard]] stoker_ticket broadcast(std::span<T> values, unsigned root = 0) const {
    return issue(raw_->broadcast, &Flat(values, memory_).tensor(), root);
  }

  template <class Own, class T>
  [[nodiscard]] stoker_ticket all_gather(std::span<Own> own, std::span<T> all) const {
    return issue(raw_->all_gather, &Flat(own, memory_).tensor(), &Flat(all, memory_).tensor());
  }

  // These take any element type, such as a 16-bit float. The tensor says where its memory is.
  [[nodiscard]] stoker_ticket all_reduce(const DLTensor& tensor,
                                         stoker_reduction reduction = STOKER_SUM) const {
    return issue(raw_->all_reduce, &tensor, reduction);
  }
  [[nodiscard]] stoker_ticket broadcast(const DLTensor& tensor, unsigned root = 0) const {
    return issue(raw_->broadcast, &tensor, root);
  }

  [[nodiscard]] stoker_ticket barrier() const { return issue(raw_->barrier); }

  void wait(stoker_ticket ticket) const { detail::throwing(raw_->wait, raw_, ticket); }

 private:
  class Flat {
   public:
    template <class T>
    Flat(std::span<T> values, DLDevice memory)
        : count_(static_cast<std::int64_t>(values.size())),
          tensor_(tensor_of(values.data(), {&count_, 1}, memory)) {}

    const DLTensor& tensor() const { return tensor_; }

   private:
    std::int64_t count_;
    DLTensor tensor_;
  };

  template <class Function, class... Arguments>
  stoker_ticket issue(Function function, Arguments... arguments) const {
    stoker_ticket ticket = 0;
    detail::throwing(function, raw_, arguments..., &ticket);
    return ticket;
  }

  const stoker_collective* raw_;
  DLDevice memory_;
};

}  // namespace stoker
