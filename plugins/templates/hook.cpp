#include <limits>
#include <stoker/plugin.hpp>

// Logs the lowest value that a metric has had so far.
struct MyPlugin {
  static stoker::OptionList options() {
    return {stoker::Option::metric("metric", "The metric to watch.").defaults_to("valid/loss")};
  }

  stoker::Host host;
  std::string metric;
  double lowest = std::numeric_limits<double>::max();

  explicit MyPlugin(const stoker::Context& context)
      : host(context.host), metric(context.options.get<std::string>("metric")) {}

  void after_evaluation(stoker::Evaluation evaluation) {
    if (const auto value = evaluation.find(metric)) {
      lowest = std::min(lowest, *value);
      host.log_scalar("lowest", lowest);
    }
  }

  void save(stoker::StateWriter writer) const { writer.put("state", "lowest", lowest); }
  void load(stoker::StateReader reader) { lowest = reader.get<double>("state", "lowest"); }
};

STOKER_HOOK("my_plugin", MyPlugin)
