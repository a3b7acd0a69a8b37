#include "tools/plugin_test/driver/tester.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>
#include <map>

#include "config/toml_writer.hpp"
#include "launch/preflight/preflight.hpp"
#include "launch/preflight/probe_session.hpp"
#include "tools/plugin_test/driver/test_runs.hpp"

namespace stoker::plugin_test {
namespace {

// Returns overrides for a short run with epochs, evaluations, and a checkpoint in each quarter, so
// that a leak in `save` shows. The user's overrides win.
std::vector<std::string> shortened(const config::Node& document,
                                   const std::vector<std::string>& given) {
  std::vector<std::string> overrides{"runtime.max_restarts=0", "runtime.deterministic=true",
                                     "train.steps_per_epoch=10", "checkpoint.every_steps=9",
                                     "checkpoint.keep_last=3"};
  const config::Node* epochs = document.find(config::KeyPath{"train", "epochs"});
  if (epochs == nullptr || epochs->origin.place != config::command_line) {
    overrides.emplace_back("train.steps=40");
  }
  const config::Node* data = document.find("data");
  for (const config::Node& set : data != nullptr ? data->children : std::vector<config::Node>()) {
    if (set.key != "train" && config::is_set(set.key, set.value())) {
      overrides.push_back(config::toml_key({"data", set.key, "limit"}) + "=64");
      overrides.push_back(config::toml_key({"data", set.key, "every"}) + "=5 steps");
    }
  }
  overrides.insert(overrides.end(), given.begin(), given.end());
  return overrides;
}

// The caches of malloc and of PyTorch's kernels fill so slowly that they would look like leaks.
void switch_off_caches() {
  const char* given = std::getenv("GLIBC_TUNABLES");
  const std::string tunables = given != nullptr ? std::string(given) + ":" : "";
  ::setenv("GLIBC_TUNABLES", (tunables + "glibc.malloc.tcache_count=0").c_str(), 1);
  ::setenv("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "0", 1);
  ::setenv("LRU_CACHE_CAPACITY", "1", 1);
}

class Tester {
 public:
  Tester(launch::Prepared prepared, supervisor::Context& context)
      : prepared_(std::move(prepared)), context_(&context) {}

  const Findings& run(bool online) {
    const config::Settings& settings = prepared_.settings;
    for (std::size_t set = 0; set < settings.sets.size(); ++set) {
      test_set(set);
    }
    if (settings.model) {
      test_training();
    }
    const auto trackers = config::trackers_of(prepared_.job.config);
    for (std::size_t number = 0; number < trackers.size(); ++number) {
      if (trackers[number].use.plugin != config::mirror_plugin) {
        test_tracker(number, trackers[number].use, online);
      }
    }
    return findings_;
  }

 private:
  void add_table(const config::PluginUse& use) {
    findings_.add_table(use.table, use.kind, use.plugin,
                        prepared_.plugins[use.plugin]["library"].text());
  }

  // Runs the task in a fresh probe process, and returns its records.
  std::vector<Value> ask_probe(const ipc::Task& task) {
    ipc::Job job = prepared_.job;
    job.cache = Value();
    job.task = task;
    const config::RuntimeSettings& runtime = prepared_.settings.runtime;
    context_->heartbeat.begin("testing the plugins", {launch::unconfigured_setup_seconds});
    launch::ProbeSession session(*context_);
    session.signals().set_runtime(runtime);
    if (!job.in_python.is_null()) {
      session.client().use_python(job.config["python"]);
    }
    try {
      session.client().run_task({job}, {runtime.setup_seconds, runtime.hang_seconds, 0});
    } catch (const Failure& failure) {
      if (session.client().table().empty()) {
        throw;
      }
      const char* remark = std::holds_alternative<ipc::task::TestTracker>(task)
                               ? "\n(Here it works in an empty folder, into which the files that "
                                 "its options name by an absolute path are copied.)"
                               : "";
      findings_.add(session.client().table(), "runs", Verdict::failed,
                    failure.what() + std::string(remark));
    }
    return session.notes();
  }

  void test_set(std::size_t number) {
    const config::SetSettings& set = prepared_.settings.sets[number];
    add_table(set.use);
    for (const config::TransformSettings& transform : set.transforms) {
      add_table(transform.use);
    }
    std::map<std::array<std::string, 3>, std::string> made;
    for (const bool is_second : {false, true}) {
      for (const Value& record : ask_probe(ipc::task::TestSet{number, is_second})) {
        findings_.add_record(record);
        if (record["type"] != Value("checksum")) {
          continue;
        }
        const std::string& table = record["table"].text();
        const auto [first, is_new] = made.try_emplace(
            {table, record["what"].text(), record["given"].text()}, record["made"].text());
        if (is_second && !is_new) {
          findings_.add(
              table, "process",
              first->second == record["made"].text() ? Verdict::ok : Verdict::failed,
              record["what"].text() +
                  " came out differently in another process, which read in another order");
        }
      }
    }
  }

  void test_training() {
    add_table(*prepared_.settings.model);
    for (const config::PluginUse& hook : prepared_.settings.hooks) {
      add_table(hook);
    }
    // Data that differs from run to run would be blamed on the model.
    if (!findings_.has_wrong_results()) {
      context_->console.show(
          ipc::log_record("info",
                          "training a few short runs; files that your plugins write themselves are "
                          "not redirected to the test's folder"));
      test_by_running(prepared_, scratch_.path(), *context_, findings_);
    }
  }

  void test_tracker(std::size_t number, const config::PluginUse& use, bool online) {
    add_table(use);
    std::vector<std::string> path_options;
    for (const config::Setting& setting : prepared_.config.settings()) {
      if (config::dotted(setting.table) == use.table && use.options.has(setting.option.name) &&
          setting.option.type == config::OptionType::path) {
        path_options.push_back(setting.option.name);
      }
    }
    const std::vector<Value> records = ask_probe(ipc::task::TestTracker{
        number, path_options, scratch_.path() / fmt::format("tracker-{}", number), online});
    if (std::ranges::any_of(records,
                            [](const Value& each) { return each["type"] == Value("offline"); })) {
      return findings_.add(use.table, "runs", Verdict::untested,
                           "it needs its server; with --online, two made-up runs are sent there");
    }
    for (const Value& record : records) {
      findings_.add_record(record);
    }
  }

  launch::Prepared prepared_;
  supervisor::Context* context_;
  os::TemporaryFolder scratch_{"stoker-plugins-test"};
  Findings findings_;
};

}  // namespace

Findings test_plugins(supervisor::Context& context, const os::Path& file,
                      const std::vector<std::string>& overrides, bool online) {
  const config::Node document = launch::read_config(context, file, overrides);
  const bool has_model = document.find("model") != nullptr;
  switch_off_caches();
  return Tester(
             launch::prepare(
                 context, file, has_model ? shortened(document, overrides) : overrides,
                 {.purpose = has_model ? config::Purpose::training : config::Purpose::data_only}),
             context)
      .run(online);
}

}  // namespace stoker::plugin_test
