// Sums the ranks' gradients in buckets, each of which is sent as soon as the backward pass has it.
#pragma once

#include <torch/csrc/autograd/function_hook.h>

#include <functional>
#include <memory>
#include <stoker/torch/tensors.hpp>
#include <vector>

namespace stoker::libtorch {

class GradientSum {
 public:
  // `parameters` must have no duplicates.
  GradientSum(World world, std::vector<torch::Tensor> parameters)
      : world_(world),
        parameters_(std::move(parameters)),
        views_(parameters_.size()),
        is_copied_(parameters_.size()) {
    // Gradients mostly come in the reverse order of the parameters.
    constexpr std::size_t bucket_bytes = 4U << 20U;
    std::size_t bytes = bucket_bytes;
    for (std::size_t at = parameters_.size(); at-- > 0;) {
      const torch::Tensor& parameter = parameters_[at];
      if (bytes >= bucket_bytes || parameter.dtype() != parameters_[at + 1].dtype()) {
        buckets_.emplace_back();
        bytes = 0;
      }
      bytes += parameter.nbytes();
      buckets_.back().members.push_back(at);
      torch::autograd::impl::set_post_acc_grad_hooks(
          parameter, std::make_unique<Hook>([this, at] {
            if (is_copied_[at]) {
              throw BadInput(
                  "a parameter got a second gradient after its first was sent to the other ranks; "
                  "call backward() nowhere in the model");
            }
            if (is_last_pass_) {
              take(at);
              send_whole_buckets();
            }
          }));
    }
    for (Bucket& bucket : buckets_) {
      allocate(bucket);
    }
  }
  GradientSum(const GradientSum&) = delete;
  GradientSum& operator=(const GradientSum&) = delete;
  ~GradientSum() {
    // After an error, a collective may still be using the buckets, which must then stay.
    if (!tickets_.empty()) {
      // NOLINTNEXTLINE(bugprone-unhandled-exception-at-new): without memory, ending is right.
      static auto& abandoned = *new std::vector<std::vector<Bucket>>();
      abandoned.push_back(std::move(buckets_));
    }
    for (const torch::Tensor& parameter : parameters_) {
      torch::autograd::impl::set_post_acc_grad_hooks(parameter, nullptr);
    }
  }

  bool is_of(const std::vector<torch::Tensor>& parameters) const {
    return std::equal(parameters.begin(), parameters.end(), parameters_.begin(), parameters_.end(),
                      [](const torch::Tensor& a, const torch::Tensor& b) { return a.is_same(b); });
  }

  // Call this before the backward pass of a step's last micro-batch.
  void expect_last_pass() { is_last_pass_ = true; }

  // Leaves the sums in the parameters' gradients, and adds up `totals` too. As under PyTorch, a
  // parameter that no rank has used gets no gradient, so that the optimizer leaves it alone.
  void finish(std::vector<double>& totals) {
    const std::size_t count = totals.size();
    for (std::size_t at = 0; at < parameters_.size(); ++at) {
      totals.push_back(parameters_[at].grad().defined() ? 1 : 0);
      if (!is_copied_[at]) {
        take(at);
      }
    }
    send_whole_buckets();
    tickets_.push_back(world_.all_reduce(std::span(totals)));
    for (const stoker_ticket ticket : tickets_) {
      world_.wait(ticket);
    }
    tickets_.clear();
    for (std::size_t at = 0; at < parameters_.size(); ++at) {
      parameters_[at].mutable_grad() = totals[count + at] > 0 ? views_[at] : torch::Tensor();
      is_copied_[at] = false;
    }
    totals.resize(count);
    is_last_pass_ = false;
  }

 private:
  struct Bucket {
    std::vector<std::size_t> members;
    torch::Tensor values;
  };

  struct Hook : torch::autograd::PostAccumulateGradHook {
    explicit Hook(std::function<void()> given) : action(std::move(given)) {}
    void operator()(const torch::Tensor& /*parameter*/) override { action(); }
    std::function<void()> action;
  };

  void allocate(Bucket& bucket) {
    std::int64_t count = 0;
    for (const std::size_t at : bucket.members) {
      count += parameters_[at].numel();
    }
    bucket.values =
        torch::empty({count}, parameters_[bucket.members.front()].options().requires_grad(false));
    for (const std::size_t at : bucket.members) {
      const torch::Tensor& parameter = parameters_[at];
      count -= parameter.numel();
      // A fused optimizer needs the parameter's own layout, such as channels last.
      views_[at] = parameter.is_non_overlapping_and_dense()
                       ? bucket.values.as_strided(parameter.sizes(), parameter.strides(), count)
                       : bucket.values.narrow(0, count, parameter.numel()).view(parameter.sizes());
    }
  }

  void take(std::size_t at) {
    const torch::NoGradGuard no_grad;
    if (const torch::Tensor& gradient = parameters_[at].grad(); gradient.defined()) {
      views_[at].copy_(gradient.is_sparse() ? gradient.to_dense() : gradient);
    } else {
      views_[at].zero_();
    }
    is_copied_[at] = true;
  }

  // Every rank must send the buckets in the same order, whatever its backward pass has reached.
  void send_whole_buckets() {
    while (tickets_.size() < buckets_.size()) {
      const Bucket& next = buckets_[tickets_.size()];
      if (!std::all_of(next.members.begin(), next.members.end(),
                       [&](std::size_t at) { return is_copied_[at]; })) {
        return;
      }
      const torch::Tensor& values = next.values;
      tickets_.push_back(
          world_.all_reduce(view_of(values.is_complex() ? torch::view_as_real(values) : values)));
    }
  }

  World world_;
  std::vector<torch::Tensor> parameters_;
  std::vector<torch::Tensor> views_;
  std::vector<bool> is_copied_;
  std::vector<Bucket> buckets_;
  std::vector<stoker_ticket> tickets_;
  bool is_last_pass_ = false;
};

}  // namespace stoker::libtorch
