#include <array>
#include <optional>

#include "mischief.hpp"

namespace {

// Sums the ranks' numbers after each step, on the run's device, unless it lets the others down.
class Teammate {
 public:
  static stoker::OptionList options() {
    using stoker::Option;
    return {
        Option::text("lapse", "")
            .words({"none", "stray", "omit", "stall_device", "die_inside", "dawdle"})
            .defaults_to("none")
            .resumable(),
        Option::integer("lapse_rank", "").defaults_to("0").resumable(),
        Option::integer("lapse_at", "The step; dawdling goes on from there.").defaults_to("5"),
        Option::path("once", "If set, it lapses only while this file doesn't exist.").resumable(),
        Option::integer("barriers", "Issued after its sum, before any is awaited.")
            .defaults_to("0"),
        Option::boolean("waits_unseen", "Waits for the device in its own code, as in a driver.")
            .defaults_to("false")};
  }

  explicit Teammate(const stoker::Context& context)
      : options_(context.options), host_(context.host), world_(host_, context.run->device) {
    if (context.run->device.device_type != kDLCPU) {
      numbers_ = device_.emplace(context).allocate<float>(own_.size());
    }
  }

  void after_batch(stoker::Batch batch) {
    if (!batch.training()) {
      return;
    }
    const std::string lapse = lapse_at(batch.step());
    own_.fill(static_cast<float>(host_.rank() + 1));
    if (device_) {
      device_->upload(numbers_, own_.data(), own_.size());
    }
    if (lapse == "omit") {
      return;
    }
    if (lapse == "stall_device") {
      device_->enqueue([] { mischief::wait_for_ever(); });
    } else if (lapse == "dawdle") {
      ::usleep(30'000);
    }
    const std::span numbers(numbers_, own_.size());
    const stoker_ticket ticket =
        lapse == "stray" ? world_.broadcast(numbers) : world_.all_reduce(numbers);
    if (lapse == "die_inside") {
      std::raise(SIGKILL);
    }
    stoker_ticket last = ticket;
    for (auto left = options_.get<std::uint64_t>("barriers"); left > 0; --left) {
      last = world_.barrier();
    }
    world_.wait(last);
    world_.wait(ticket);
    if (device_) {
      fetch();
    }
    host_.log_scalar("sum_of_ranks", own_.back());
  }

 private:
  std::string lapse_at(std::uint64_t step) const {
    const auto lapse = options_.get<std::string>("lapse");
    const auto first = options_.get<std::uint64_t>("lapse_at");
    const bool is_due = host_.rank() == options_.get<std::uint64_t>("lapse_rank") &&
                        (lapse == "dawdle" ? step >= first : step == first);
    return is_due && mischief::is_first_time(options_.get<std::string>("once", "")) ? lapse : "";
  }

  void fetch() {
    if (options_.get<bool>("waits_unseen")) {
      is_done_ = false;
      device_->enqueue([this] { is_done_ = true; });
      while (!is_done_) {
        ::usleep(100);
      }
    }
    device_->download(own_.data(), numbers_, own_.size());
  }

  stoker::Options options_;
  stoker::Host host_;
  stoker::World world_;
  std::optional<stoker::Device> device_;
  std::array<float, 3> own_{};
  float* numbers_ = own_.data();
  std::atomic<bool> is_done_ = false;
};

}  // namespace

STOKER_HOOK("teammate", Teammate)
