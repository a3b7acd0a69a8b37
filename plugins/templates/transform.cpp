#include <stoker/plugin.hpp>

// Zeroes a random share of a field's numbers.
struct MyPlugin {
  static stoker::OptionList options() {
    return {stoker::Option::real("share", "The probability that a number is set to zero.")
                .defaults_to("0.1")
                .at_least(0)};
  }

  double share;

  explicit MyPlugin(stoker::Options options) : share(options.get<double>("share")) {}

  static bool is_random() { return true; }

  // To change the type or the shape, add `stoker::Field describe(stoker::Field input)`.
  void apply(stoker::Rng rng, stoker::Edit edit) const {
    const auto from = edit.input<float>();
    const auto to = edit.output<float>(edit.shape());
    for (std::size_t at = 0; at < from.size(); ++at) {
      to[at] = rng.uniform() < share ? 0 : from[at];
    }
  }
};

STOKER_TRANSFORM("my_plugin", MyPlugin)
