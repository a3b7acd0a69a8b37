#include <stoker/plugin.hpp>

namespace {

// It does only what every model must, so a step's time is Stoker's own.
struct Empty {
  explicit Empty(stoker::Options /*options*/) {}

  static void train(stoker::Batch batch, stoker::Report report) {
    report.add("loss", 1 / static_cast<double>(batch.step()), 1);
  }
  static void save(stoker::StateWriter writer) { writer.put("model", "weight", 0.0F); }
  static void load(stoker::StateReader /*reader*/) {}
};

}  // namespace

STOKER_MODEL("empty", Empty)
