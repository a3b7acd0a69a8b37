#include <fstream>
#include <stoker/plugin.hpp>

// Appends each metric to a file. One may come twice, and then has the same `seq` and name.
struct MyPlugin {
  static stoker::OptionList options() {
    return {stoker::Option::text("file", "The name of the file to write, in the run's folder.")
                .defaults_to("metrics.txt")};
  }

  std::string name;
  std::ofstream file;

  explicit MyPlugin(stoker::Options options) : name(options.get<std::string>("file")) {}

  void open(stoker::TrackedRun run) {
    file.exceptions(std::ios::failbit | std::ios::badbit);
    file.open(run.folder() + "/" + name, std::ios::app);
  }

  void on_metric(const stoker::Event& event) {
    file << event.seq << ' ' << event.step << ' ' << event.value << ' ' << event.name << '\n';
  }

  // The events so far count as delivered once this returns.
  void flush() { file.flush(); }
};

STOKER_TRACKER("my_plugin", MyPlugin)
