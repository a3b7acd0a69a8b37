// Steps, saves and loads a torch::optim optimizer.
#pragma once

#include <map>
#include <memory>
#include <set>
#include <stoker/torch/weights.hpp>
#include <string>
#include <tuple>
#include <type_traits>
#include <vector>

namespace stoker::libtorch {

namespace optim = torch::optim;

// Only these declarations' return types are used. libtorch's own archives are pickles, so another
// optimizer's state could not be saved.
optim::AdamWParamState state_of(const optim::AdamW&);
optim::AdamParamState state_of(const optim::Adam&);
optim::SGDParamState state_of(const optim::SGD&);
optim::RMSpropParamState state_of(const optim::RMSprop&);
optim::AdagradParamState state_of(const optim::Adagrad&);

template <class State, class Visit>
void for_each_member(State& state, Visit visit) {
#define STOKER_DETAIL_VISIT(member)             \
  if constexpr (requires { state.member(); }) { \
    visit(#member, state.member());             \
  }
  STOKER_DETAIL_VISIT(step)
  STOKER_DETAIL_VISIT(exp_avg)
  STOKER_DETAIL_VISIT(exp_avg_sq)
  STOKER_DETAIL_VISIT(max_exp_avg_sq)
  STOKER_DETAIL_VISIT(momentum_buffer)
  STOKER_DETAIL_VISIT(square_avg)
  STOKER_DETAIL_VISIT(grad_avg)
  STOKER_DETAIL_VISIT(sum)
#undef STOKER_DETAIL_VISIT
}

template <class Kind>
class Optimizer {
  static_assert(
      requires(Kind & kind) { state_of(kind); },
      "`optimizer` must return an AdamW, Adam, SGD, RMSprop or Adagrad");
  using State = decltype(state_of(std::declval<Kind&>()));
  static constexpr bool is_adamw = std::is_same_v<Kind, optim::AdamW>;

 public:
  // libtorch's optimizers can't be copied, so `make` builds it in place.
  template <class Make>
  Optimizer(const Make& make, const std::vector<torch::Tensor>& registered) : optimizer_(make()) {
    std::set<void*> known;
    std::ranges::transform(registered, std::inserter(known, known.end()), key_of);
    for (optim::OptimizerParamGroup& group : optimizer_.param_groups()) {
      // Unlike Python's, libtorch's parameters() lists a shared layer twice.
      group.params() = without_duplicates(group.params());
      if (!std::ranges::all_of(group.params(), [&](const torch::Tensor& each) {
            return known.contains(key_of(each));
          })) {
        throw BadInput(
            "its optimizer has a tensor that is no parameter of the module, and so would not be "
            "saved; use register_parameter");
      }
      base_rates_.push_back(group.options().get_lr());
    }
  }

  bool has_rates_of(const Kind& other) const {
    return std::ranges::equal(base_rates_, other.param_groups(), {}, {},
                              [](const auto& group) { return group.options().get_lr(); });
  }

  // Returns the first group's learning rate.
  double scale_rates(double factor) {
    for (std::size_t at = 0; at < base_rates_.size(); ++at) {
      optimizer_.param_groups()[at].options().set_lr(factor * base_rates_[at]);
    }
    return factor * base_rates_.front();
  }

  void step() {
    if constexpr (is_adamw || std::is_same_v<Kind, optim::Adam>) {
      if (can_fuse()) {
        for (optim::OptimizerParamGroup& group : optimizer_.param_groups()) {
          step_fused(group);
        }
        return;
      }
    }
    optimizer_.step();
  }

  // A member is stored as "PARAMETER.MEMBER".
  void save(StateWriter writer, const torch::OrderedDict<std::string, torch::Tensor>& parameters) {
    for (const auto& parameter : parameters) {
      const auto found = optimizer_.state().find(key_of(parameter.value()));
      if (found == optimizer_.state().end()) {
        continue;
      }
      for_each_member(static_cast<State&>(*found->second),
                      [&]<class T>(const char* member, T& value) {
                        const std::string name = parameter.key() + "." + member;
                        if constexpr (std::is_integral_v<T>) {
                          writer.put("optimizer", name, value);
                        } else if (value.defined()) {
                          put(writer, "optimizer", name, value);
                        }
                      });
    }
  }

  void load(StateReader reader, const torch::OrderedDict<std::string, torch::Tensor>& parameters) {
    std::size_t loaded = 0;
    for (const auto& parameter : parameters) {
      auto state = std::make_unique<State>();
      const std::size_t before = loaded;
      for_each_member(*state, [&]<class T>(const char* member, T& value) {
        const std::string name = parameter.key() + "." + member;
        if (const DLTensor* stored = reader.find("optimizer", name)) {
          ++loaded;
          if constexpr (std::is_integral_v<T>) {
            value = reader.get<T>("optimizer", name);
          } else {
            value = torch::empty_like(parameter.value().detach()).copy_(copy_of(*stored));
          }
        }
      });
      if (loaded > before) {
        optimizer_.state()[key_of(parameter.value())] = std::move(state);
      }
    }
    if (loaded != reader.names("optimizer").size()) {
      throw BadInput(
          "the checkpoint has the state of another optimizer; go back to that one, or start a new "
          "run with model.weights");
    }
  }

 private:
  bool can_fuse() const {
    for (const optim::OptimizerParamGroup& group : optimizer_.param_groups()) {
      for (const torch::Tensor& parameter : group.params()) {
        if (parameter.grad().defined() &&
            !(parameter.is_floating_point() && parameter.is_non_overlapping_and_dense() &&
              parameter.grad().strides() == parameter.strides())) {
          return false;
        }
      }
    }
    return true;
  }

  State& state_for(const torch::Tensor& parameter, bool keeps_maximum) {
    std::unique_ptr<optim::OptimizerParamState>& state = optimizer_.state()[key_of(parameter)];
    if (!state) {
      auto fresh = std::make_unique<State>();
      fresh->exp_avg(torch::zeros_like(parameter)).exp_avg_sq(torch::zeros_like(parameter));
      fresh->max_exp_avg_sq(keeps_maximum ? torch::zeros_like(parameter) : torch::Tensor());
      state = std::move(fresh);
    }
    return static_cast<State&>(*state);
  }

  // libtorch's own step makes a dozen passes over each tensor, and ATen's fused kernel makes one.
  void step_fused(optim::OptimizerParamGroup& group) {
    using Options = std::conditional_t<is_adamw, optim::AdamWOptions, optim::AdamOptions>;
    struct Lists {
      std::vector<torch::Tensor> parameters, gradients, averages, squares, maximums;
    };
    const torch::NoGradGuard no_grad;
    const auto& options = static_cast<const Options&>(group.options());
    std::map<std::pair<std::int64_t, torch::ScalarType>, Lists> alike;
    for (const torch::Tensor& parameter : group.params()) {
      if (parameter.grad().defined()) {
        State& state = state_for(parameter, options.amsgrad());
        Lists& lists = alike[{++state.step(), parameter.scalar_type()}];
        lists.parameters.push_back(parameter);
        lists.gradients.push_back(parameter.grad());
        lists.averages.push_back(state.exp_avg());
        lists.squares.push_back(state.exp_avg_sq());
        if (options.amsgrad()) {
          lists.maximums.push_back(state.max_exp_avg_sq());
        }
      }
    }
    const auto [beta1, beta2] = options.betas();
    for (const auto& [kind, lists] : alike) {
      const auto device = torch::device(lists.parameters.front().device());
      const std::vector steps(lists.parameters.size(),
                              torch::full({}, kind.first, device.dtype(torch::kFloat32)));
      const auto kernel = is_adamw ? at::_ops::_fused_adamw_::call : at::_ops::_fused_adam_::call;
      kernel(lists.parameters, lists.gradients, lists.averages, lists.squares, lists.maximums,
             steps, options.lr(), beta1, beta2, options.weight_decay(), options.eps(),
             options.amsgrad(), false, {}, {});
    }
  }

  Kind optimizer_;
  std::vector<double> base_rates_;
};

}  // namespace stoker::libtorch
