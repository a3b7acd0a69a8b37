// A module's parameters and buffers, under the names of Python's `state_dict`.
#pragma once

#include <torch/csrc/autograd/functions/accumulate_grad.h>

#include <map>
#include <set>
#include <stoker/torch/tensors.hpp>
#include <string>
#include <vector>

namespace stoker::libtorch {

inline void* key_of(const torch::Tensor& tensor) { return tensor.unsafeGetTensorImpl(); }

inline std::vector<torch::Tensor> without_duplicates(std::vector<torch::Tensor> tensors) {
  std::set<const void*> seen;
  std::erase_if(tensors, [&](const torch::Tensor& each) {
    return !each.defined() || !seen.insert(key_of(each)).second;
  });
  return tensors;
}

// Returns the tensors that would get a gradient from this loss, other than `parameters`.
inline std::vector<torch::Tensor> other_leaves_of(const torch::Tensor& loss,
                                                  const std::vector<torch::Tensor>& parameters) {
  std::vector<torch::Tensor> leaves;
  std::set<const void*> seen{nullptr};
  std::ranges::transform(parameters, std::inserter(seen, seen.end()), key_of);
  for (std::vector nodes{loss.grad_fn().get()}; !nodes.empty();) {
    auto* node = nodes.back();
    nodes.pop_back();
    if (!seen.insert(node).second) {
      continue;
    }
    const auto* leaf = dynamic_cast<torch::autograd::AccumulateGrad*>(node);
    if (leaf != nullptr && seen.insert(key_of(leaf->variable)).second) {
      leaves.push_back(leaf->variable);
    }
    for (const auto& edge : node->next_edges()) {
      nodes.push_back(edge.function.get());
    }
  }
  return leaves;
}

// Gives every rank the values of the rank `root`, with one collective for each element type.
inline void broadcast(const World& world, const std::vector<torch::Tensor>& tensors,
                      unsigned root = 0) {
  const torch::NoGradGuard no_grad;
  std::map<torch::ScalarType, std::vector<torch::Tensor>> by_type;
  for (const torch::Tensor& tensor : tensors) {
    by_type[tensor.scalar_type()].push_back(tensor);
  }
  for (const auto& [type, alike] : by_type) {
    const torch::Tensor flat = at::flatten_dense_tensors(alike);
    world.wait(world.broadcast(view_of(flat), root));
    at::_foreach_copy_(alike, at::unflatten_dense_tensors(flat, alike));
  }
}

class Weights {
 public:
  explicit Weights(torch::nn::Module& module) : module_(&module), first_flags_(flags()) {
    for (const auto& buffer : module.named_buffers()) {
      holders_.push_back(buffer.value().use_count());
      // A buffer that starts with infinities is a mask or a running minimum.
      if (buffer.value().defined() && !buffer.value().isfinite().all().item<bool>()) {
        masks_.push_back(buffer.key());
      }
    }
  }

  // Unlike in Python, assigning to a member leaves the registered buffer behind, with a holder
  // less.
  void require_same_buffers() const {
    const auto buffers = module_->named_buffers();
    for (std::size_t at = 0; at < std::min(buffers.size(), holders_.size()); ++at) {
      if (buffers[at].value().use_count() < holders_[at]) {
        throw BadInput("a new tensor was assigned to the buffer " + buffers[at].key() +
                       ", and would not be saved; change the buffer in place, as with copy_()");
      }
    }
  }

  // Only what a callback has changed is stored, so that a new constructor still has its say.
  void save_flags(StateWriter writer) const {
    for (const auto& [name, flag] : flags()) {
      if (const auto first = first_flags_.find(name);
          first != first_flags_.end() && first->second != flag) {
        writer.put("flags", name, static_cast<std::uint8_t>(flag));
      }
    }
  }

  void load_flags(StateReader reader) const {
    const auto flag = [&](const std::string& name, bool present) {
      return reader.find("flags", name) != nullptr ? reader.get<std::uint8_t>("flags", name) != 0
                                                   : present;
    };
    for (const auto& parameter : module_->named_parameters()) {
      parameter.value().requires_grad_(
          flag(parameter.key() + ".requires_grad", parameter.value().requires_grad()));
    }
    // A layer's mode passes on to its children, which come after it.
    for (const auto& layer : module_->named_modules()) {
      layer.value()->train(
          flag(layer.key() + ".training", first_flags_.at(layer.key() + ".training")));
    }
  }

  void save(StateWriter writer) const {
    for (const std::string& name : masks_) {
      writer.allow_non_finite(name);
    }
    for (const auto& [name, tensor] : by_name()) {
      put(writer, "model", name, tensor);
    }
  }

  // Returns a sentence about the tensors that are missing, left over or of another shape, or "".
  std::string load(StateReader reader) const {
    const torch::NoGradGuard no_grad;
    const std::map<std::string, torch::Tensor> own = by_name();
    std::vector<std::string> misfits;
    for (const auto& [name, tensor] : own) {
      const DLTensor* stored = reader.find("model", name);
      const ShapeView shape(tensor.sizes().data(), tensor.sizes().size());
      if (stored == nullptr) {
        misfits.push_back(name + " is missing");
      } else if (!std::equal(shape.begin(), shape.end(), stored->shape,
                             stored->shape + stored->ndim)) {
        misfits.push_back(name + " has the shape " + shape_text(shape_of(*stored)) + ", not " +
                          shape_text(shape));
      } else {
        tensor.copy_(copy_of(*stored));
      }
    }
    const bool none_fits = misfits.size() == own.size() && !own.empty();
    for (const std::string& name : reader.names("model")) {
      if (!own.contains(name)) {
        misfits.push_back(name + " is not in the module");
      }
    }
    if (none_fits) {
      throw BadInput("none of the stored tensors fits the module; for example, " + misfits.front() +
                     (misfits.size() > 1 ? ", and " + misfits.back() : ""));
    }
    const std::string more =
        misfits.size() > 1 ? " (" + std::to_string(misfits.size()) + " tensors don't fit)" : "";
    return misfits.empty() ? "" : misfits.front() + more;
  }

 private:
  std::map<std::string, bool> flags() const {
    std::map<std::string, bool> found;
    for (const auto& parameter : module_->named_parameters()) {
      found[parameter.key() + ".requires_grad"] = parameter.value().requires_grad();
    }
    for (const auto& layer : module_->named_modules()) {
      found[layer.key() + ".training"] = layer.value()->is_training();
    }
    return found;
  }

  std::map<std::string, torch::Tensor> by_name() const {
    std::map<std::string, torch::Tensor> tensors;
    for (const auto& named : {module_->named_parameters(), module_->named_buffers()}) {
      for (const auto& item : named) {
        if (item.value().defined()) {
          tensors[item.key()] = item.value();
        }
      }
    }
    return tensors;
  }

  torch::nn::Module* module_;
  std::map<std::string, bool> first_flags_;
  std::vector<std::size_t> holders_;
  std::vector<std::string> masks_;
};

}  // namespace stoker::libtorch
