#include <stoker/plugin.hpp>
#include <string>
#include <vector>

namespace {

// It does only what every model must, so a step's time is Stoker's own.
struct Empty {
  static stoker::OptionList options() {
    return {stoker::Option::integer("metrics", "How many it reports beside the loss.")
                .defaults_to("0")};
  }

  explicit Empty(stoker::Options options) {
    while (names.size() < options.get<std::size_t>("metrics")) {
      names.push_back("gradient_norm/layer_" + std::to_string(names.size()));
    }
  }

  void train(stoker::Batch batch, stoker::Report report) const {
    const double value = 1 / static_cast<double>(batch.step());
    report.add("loss", value, 1);
    for (const std::string& name : names) {
      report.add(name.c_str(), value, 1);
    }
  }
  static void save(stoker::StateWriter writer) { writer.put("model", "weight", 0.0F); }
  static void load(stoker::StateReader /*reader*/) {}

  std::vector<std::string> names;
};

}  // namespace

STOKER_MODEL("empty", Empty)
