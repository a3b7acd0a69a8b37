// Exports one type as a hook and as a dataset, so that what it does can be tried in a rank and in a
// loader. The type has `void act(std::uint64_t at)`, which gets each step or each sample.
#pragma once

#include <cstdint>
#include <stoker/plugin.hpp>

namespace mischief {

template <class Actor>
struct BothKinds : Actor {
  explicit BothKinds(const stoker::Context& context) : Actor(context) {}

  static stoker::Fields fields() { return {{"x", stoker::f32, {6}}, {"y", stoker::i64, {}, 3}}; }
  static std::uint64_t size() { return 36; }

  void read(std::uint64_t index, stoker::Rng rng, stoker::Sample out) {
    this->act(index);
    for (float& value : out.field<float>(0)) {
      value = rng.normal();
    }
    out.field<std::int64_t>(1)[0] = static_cast<std::int64_t>(index % 3);
  }

  void after_batch(stoker::Batch batch) {
    if (batch.training()) {
      this->act(batch.step());
    }
  }
};

template <class Actor>
const stoker_plugin* plugin_of_kind(stoker_kind kind, const char* name) {
  if (kind == STOKER_KIND_DATASET) {
    return stoker::detail::dataset_plugin<BothKinds<Actor>>(name);
  }
  return kind == STOKER_KIND_HOOK ? stoker::detail::hook_plugin<BothKinds<Actor>>(name) : nullptr;
}

}  // namespace mischief
