#include <stoker/plugin.hpp>

// Points in the plane, labelled by the ring that they lie on.
struct MyPlugin {
  static stoker::OptionList options() {
    return {
        stoker::Option::integer("count", "The number of points.").defaults_to("1000").at_least(1)};
  }

  std::uint64_t count;

  explicit MyPlugin(stoker::Options options) : count(options.get<std::uint64_t>("count")) {}

  static stoker::Fields fields() { return {{"x", stoker::f32, {2}}, {"y", stoker::i64, {}, 3}}; }
  std::uint64_t size() const { return count; }

  // Write every byte, from `index` and `rng` alone: any process may read any sample.
  static void read(std::uint64_t index, stoker::Rng rng, stoker::Sample out) {
    const auto ring = static_cast<std::int64_t>(index % 3);
    const float radius = static_cast<float>(ring) + 0.1F * rng.normal();
    const float angle = 6.2832F * rng.uniform();
    out.field<float>(0)[0] = radius * std::cos(angle);
    out.field<float>(0)[1] = radius * std::sin(angle);
    out.field<std::int64_t>(1)[0] = ring;
  }
};

STOKER_DATASET("my_plugin", MyPlugin)
