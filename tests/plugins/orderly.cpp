// A dataset that is prepared and has a say in its order, and a model that reports on a whole set.

#include <algorithm>
#include <cstdint>
#include <string>
#include <vector>

#include "mischief.hpp"

namespace {

struct Counted {
  static std::string prepare(const stoker::Context& context) {
    mischief::append_line("calls", "prepare");
    return std::to_string(context.options.get<int>("half") * 2);
  }

  static stoker::OptionList options() {
    return {stoker::Option::integer("half", "Of its samples.").defaults_to("5")};
  }

  std::uint64_t samples;

  explicit Counted(const stoker::Context& context)
      : samples(std::stoull(std::string(context.host.prepared()))) {}

  static stoker::Fields fields() { return {{"x", stoker::f32, {1}}}; }
  std::uint64_t size() const { return samples; }

  static void read(std::uint64_t index, stoker::Rng /*rng*/, stoker::Sample out) {
    out.field<float>(0)[0] = static_cast<float>(index);
  }

#ifdef LABELLED
  static std::int64_t label(std::uint64_t index) { return index < 2 ? 0 : 1; }
#else
  stoker::Batches batches(std::uint64_t pass, stoker::Rng rng) const {
    return {{pass, samples - 1, rng.below(samples)}, {4}};
  }
#endif
};

class Median {
 public:
  static void train(stoker::Batch /*batch*/, stoker::Report report) { report.add("loss", 1, 1); }

  void evaluate(stoker::Batch batch, stoker::Report /*report*/) {
    for (std::size_t row = 0; row < batch.rows(); ++row) {
      seen_.push_back(batch.column("x").row<float>(row)[0]);
    }
  }

  void end_evaluation(const stoker_set& /*set*/, stoker::Report report) {
    std::ranges::sort(seen_);
    report.add("median", seen_.at(seen_.size() / 2), 1);
    seen_.clear();
  }

  static void save(stoker::StateWriter writer) { writer.put("model", "weight", 0.0F); }
  static void load(stoker::StateReader /*reader*/) {}

 private:
  std::vector<float> seen_;
};

}  // namespace

const stoker_plugin* stoker_plugin_entry(stoker_kind kind) {
  if (kind == STOKER_KIND_DATASET) {
    return stoker::detail::dataset_plugin<Counted>(NAME);
  }
  return kind == STOKER_KIND_MODEL ? stoker::detail::model_plugin<Median>(NAME) : nullptr;
}
