// Finds the optional members of a user's module. One that can't be called would be ignored in
// silence, so it is an error.
#pragma once

#include <stoker/torch/batch.hpp>

namespace stoker::libtorch {

template <class Net>
struct Members {
  static_assert(std::derived_from<Net, torch::nn::Module>,
                "name the module's own class, such as NetImpl, and not its TORCH_MODULE holder");
  static_assert(std::default_initializable<Net> || std::constructible_from<Net, const Context&>,
                "the module needs a constructor from nothing, or from `const stoker::Context&`");
#define STOKER_DETAIL_MEMBER(name, Argument)                                                   \
  static constexpr bool name = requires(Net & net, Argument argument) { net.name(argument); }; \
  static_assert((name) || !requires { &Net::name; }, "`" #name "` must take " #Argument)
  STOKER_DETAIL_MEMBER(optimizer, double);
  STOKER_DETAIL_MEMBER(predict, TorchBatch);
  STOKER_DETAIL_MEMBER(lr_factor, const stoker_clock&);
  STOKER_DETAIL_MEMBER(after_epoch, const stoker_clock&);
  STOKER_DETAIL_MEMBER(after_evaluation, Evaluation);
  STOKER_DETAIL_MEMBER(save_state, StateWriter);
  STOKER_DETAIL_MEMBER(load_state, StateReader);
#undef STOKER_DETAIL_MEMBER
  static_assert(save_state == load_state, "`save_state` and `load_state` need each other");
};

template <class Net>
auto optimizer_of(Net& net, double lr) {
  if constexpr (Members<Net>::optimizer) {
    return net.optimizer(lr);
  } else {
    return torch::optim::AdamW(net.parameters(), lr);
  }
}

template <class Net>
constexpr const char* help_of() {
  if constexpr (requires { Net::help; }) {
    return Net::help;
  }
  return "A libtorch model.";
}

}  // namespace stoker::libtorch
