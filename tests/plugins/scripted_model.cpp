#include <cmath>

#include "mischief.hpp"

namespace {

// Its one weight counts the updates. Its evaluation's loss is read from a list, by step.
class ScriptedModel {
 public:
  static stoker::OptionList options() {
    using stoker::Option;
    return mischief::with_fault_options(
        {Option::real("losses", "").list().defaults_to("[1.0]"),
         Option::text("extra", "The name of a further metric.").defaults_to("mean_index")});
  }

#ifndef LONE
  static constexpr bool spans_ranks = true;
  static void check_device(DLDeviceType /*type*/) {}
#endif

  explicit ScriptedModel(stoker::Options options)
      : losses_(options.get<std::vector<double>>("losses")),
        extra_(options.get<std::string>("extra")),
        fault_(options) {}

  void train(stoker::Batch batch, stoker::Report report) {
    // "nan" spoils the weight, with nothing to show for it in the loss.
    weight_ += fault_.strike(batch.step()) == "nan" ? NAN : 1;
    report.add("loss", static_cast<double>(batch.step() * batch.rows()),
               static_cast<double>(batch.rows()));
  }

  void evaluate(stoker::Batch batch, stoker::Report report) const {
    report.add("loss", losses_[(batch.step() - 1) % losses_.size()], 1);
    for (std::size_t row = 0; row < batch.rows(); ++row) {
      report.add(extra_.c_str(), batch.column("x").row<float>(row)[0], 1);
    }
  }

  void save(stoker::StateWriter writer) const { writer.put("model", "weight", weight_); }
  void load(stoker::StateReader reader) { weight_ = reader.get<float>("model", "weight"); }

 private:
  std::vector<double> losses_;
  std::string extra_;
  mischief::Fault fault_;
  float weight_ = 0;
};

}  // namespace

#ifdef LONE
STOKER_MODEL("lone_model", ScriptedModel)
#else
STOKER_MODEL("scripted_model", ScriptedModel)
#endif
