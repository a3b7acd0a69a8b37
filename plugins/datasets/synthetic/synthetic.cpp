#include <cmath>
#include <numbers>
#include <stoker/plugin.hpp>

namespace {

// Generates a learnable task: a cloud around each class's centre, or a noisy linear map. The task
// is the same in every set. The samples differ from set to set, and depend on the run's seed.
class Synthetic {
 public:
  static constexpr const char* help =
      "Generated samples with the fields x and y, for trying things out without files.";

  static stoker::OptionList options() {
    using stoker::Option;
    return {
        Option::integer("samples", "The number of samples.").defaults_to("1024").at_least(1),
        Option::integer("features", "The number of features in x.")
            .defaults_to("32")
            .at_least(1)
            .at_most(1e7),
        Option::integer("classes",
                        "The number of classes. With 0, y is a single regression target.")
            .defaults_to("10")
            .at_least(0)
            .at_most(1e6),
        Option::real("noise",
                     "The standard deviation of the noise around each class's centre. With "
                     "classes = 0, the noise is added to y instead.")
            .defaults_to("1.0")
            .at_least(0),
        Option::real("augment",
                     "The standard deviation of extra noise on x, which is drawn anew in each "
                     "pass. 0 adds no extra noise.")
            .defaults_to("0.0")
            .at_least(0),
    };
  }

  explicit Synthetic(const stoker::Context& context)
      : samples_(context.options.get<std::uint64_t>("samples")),
        features_(context.options.get<std::int64_t>("features")),
        classes_(context.options.get<std::int64_t>("classes")),
        noise_(context.options.get<float>("noise")),
        augment_(context.options.get<float>("augment")),
        set_rng_(context.host.rng()) {}

  stoker::Fields fields() const {
    return {{"x", stoker::f32, {features_}},
            classes_ > 0 ? stoker::Field{"y", stoker::i64, {}, classes_}
                         : stoker::Field{"y", stoker::f32, {1}}};
  }

  std::uint64_t size() const { return samples_; }

  void read(std::uint64_t index, stoker::Rng rng, stoker::Sample out) const {
    const std::span<float> x = out.field<float>(0);
    stoker::Rng sample = set_rng_.derive(index);
    if (classes_ > 0) {
      const std::uint64_t label = sample.below(static_cast<std::uint64_t>(classes_));
      stoker::Rng centre = task_rng_.derive(label);
      for (float& feature : x) {
        feature = spread(centre) + noise_ * spread(sample);
      }
      out.field<std::int64_t>(1)[0] = static_cast<std::int64_t>(label);
    } else {
      stoker::Rng slopes = task_rng_;
      float y = 0;
      for (float& feature : x) {
        feature = spread(sample);
        y += feature * spread(slopes);
      }
      out.field<float>(1)[0] =
          y / std::sqrt(static_cast<float>(features_)) + noise_ * spread(sample);
    }
    for (std::size_t at = 0; augment_ > 0 && at < x.size(); ++at) {
      x[at] += augment_ * spread(rng);
    }
  }

 private:
  // Draws with mean 0 and variance 1. A uniform draw is ten times cheaper than a normal one.
  static float spread(stoker::Rng& rng) {
    return (2 * rng.uniform() - 1) * std::numbers::sqrt3_v<float>;
  }

  std::uint64_t samples_;
  std::int64_t features_;
  std::int64_t classes_;
  float noise_;
  float augment_;
  stoker::Rng set_rng_;
  stoker::Rng task_rng_{0};
};

}  // namespace

STOKER_DATASET("synthetic", Synthetic)
