// `stoker plugins test`. The checks of datasets, transforms and trackers are made in the probe, by
// the layer `contract`.
#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>
#include <map>

#include "base/json.hpp"
#include "base/text.hpp"
#include "cli/commands.hpp"
#include "cli/output.hpp"
#include "cli/preflight.hpp"
#include "cli/probing.hpp"
#include "cli/rehearsal.hpp"
#include "config/core_options.hpp"
#include "config/document.hpp"
#include "config/toml_writer.hpp"

namespace stoker::cli {
namespace {

// A short run with epochs, evaluations, and a checkpoint in each quarter, so that a leak in `save`
// shows. The user's overrides win.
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

// Those of malloc and of PyTorch's kernels take so long to fill that they would look like leaks.
void switch_off_caches() {
  const char* given = std::getenv("GLIBC_TUNABLES");
  const std::string tunables = given != nullptr ? std::string(given) + ":" : "";
  ::setenv("GLIBC_TUNABLES", (tunables + "glibc.malloc.tcache_count=0").c_str(), 1);
  ::setenv("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "0", 1);
  ::setenv("LRU_CACHE_CAPACITY", "1", 1);
}

class ContractTest {
 public:
  ContractTest(Prepared prepared, supervisor::Surroundings& surroundings)
      : prepared_(std::move(prepared)), surroundings_(&surroundings) {}

  const Findings& run(bool online) {
    const config::Settings& settings = prepared_.assignment.settings;
    for (std::size_t set = 0; set < settings.sets.size(); ++set) {
      test_set(set);
    }
    if (settings.model) {
      test_training();
    }
    const auto trackers = config::trackers_of(prepared_.assignment.job.config);
    for (std::size_t number = 0; number < trackers.size(); ++number) {
      test_tracker(number, trackers[number].use, online);
    }
    return findings_;
  }

 private:
  void add_table(const config::PluginUse& use) {
    findings_.add_table(use.table, use.kind, use.plugin,
                        prepared_.plugins[use.plugin]["library"].text());
  }

  // In a fresh process. Returns its records.
  std::vector<Value> ask_probe(const Value& details) {
    link::Job job = prepared_.assignment.job;
    job.cache = Value();
    const config::RuntimeSettings& runtime = prepared_.assignment.settings.runtime;
    surroundings_->pulse.begin("testing the plugins", {unconfigured_setup_seconds});
    Probing probing(*surroundings_);
    probing.signals().set_runtime(runtime);
    if (!job.in_python.is_null()) {
      probing.client().use_python(job.config["python"]);
    }
    try {
      probing.client().try_plugins({job, details},
                                   {runtime.setup_seconds, runtime.hang_seconds, 0});
    } catch (const Failure& failure) {
      if (probing.client().table().empty()) {
        throw;
      }
      const char* remark = details.has("tracker")
                               ? "\n(Here it works in an empty folder, into which the files that "
                                 "its options name by an absolute path are copied.)"
                               : "";
      findings_.add(probing.client().table(), "runs", plugin::Verdict::failed,
                    failure.what() + std::string(remark));
    }
    return probing.notes();
  }

  void test_set(std::size_t number) {
    const config::SetSettings& set = prepared_.assignment.settings.sets[number];
    add_table(set.use);
    for (const config::TransformSettings& transform : set.transforms) {
      add_table(transform.use);
    }
    std::map<std::array<std::string, 3>, std::string> made;
    for (const bool is_second : {false, true}) {
      const Value audited = Value::table({{"dataset", true}, {"transform", true}});
      for (const Value& record :
           ask_probe(Value::table({{"set", number},
                                   {"is_second", is_second},
                                   {"audited", is_second ? Value() : audited}}))) {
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
              first->second == record["made"].text() ? plugin::Verdict::ok
                                                     : plugin::Verdict::failed,
              record["what"].text() +
                  " came out differently in another process, which read in another order");
        }
      }
    }
  }

  void test_training() {
    supervisor::Assignment& assignment = prepared_.assignment;
    add_table(*assignment.settings.model);
    for (const config::PluginUse& hook : assignment.settings.hooks) {
      add_table(hook);
    }
    // Data that differs from run to run would be blamed on the model.
    if (!findings_.has_wrong_results()) {
      surroundings_->console.show(
          link::log_record("info",
                           "training a few short runs; files that the model or a hook writes by "
                           "itself go where they always do"));
      rehearse(assignment, scratch_.path(), *surroundings_, findings_);
    }
  }

  void test_tracker(std::size_t number, const config::PluginUse& use, bool online) {
    add_table(use);
    Value path_options = Value::list();
    for (const config::Setting& setting : prepared_.config.settings()) {
      if (config::dotted(setting.table) == use.table && use.options.has(setting.option.name) &&
          setting.option.type == config::OptionType::path) {
        path_options.push(setting.option.name);
      }
    }
    const std::vector<Value> records = ask_probe(
        Value::table({{"tracker", number},
                      {"path_options", path_options},
                      {"scratch", (scratch_.path() / fmt::format("tracker-{}", number)).string()},
                      {"online", online},
                      {"audited", Value::table({{"tracker", true}})}}));
    if (std::ranges::any_of(records,
                            [](const Value& each) { return each["type"] == Value("offline"); })) {
      return findings_.add(use.table, "runs", plugin::Verdict::untested,
                           "it needs its server; with --online, two made-up runs are sent there");
    }
    for (const Value& record : records) {
      findings_.add_record(record);
    }
  }

  Prepared prepared_;
  supervisor::Surroundings* surroundings_;
  os::TemporaryFolder scratch_{"stoker-plugins-test"};
  Findings findings_;
};

}  // namespace

int plugins_test_command(const Arguments& arguments, supervisor::Surroundings& surroundings) {
  surroundings.pulse.begin("reading " + arguments.target, {unconfigured_setup_seconds});
  const config::Node document = config::load_document(arguments.target, arguments.overrides);
  const bool has_model = document.find("model") != nullptr;
  switch_off_caches();
  ContractTest test(
      prepare(surroundings, arguments.target,
              has_model ? shortened(document, arguments.overrides) : arguments.overrides,
              {.purpose = has_model ? config::Purpose::training : config::Purpose::data_only}),
      surroundings);
  const Findings& findings = test.run(arguments.online);
  surroundings.pulse.begin("printing", {});
  surroundings.console.finish();
  std::string shown =
      arguments.json ? to_json(findings.to_value()) + "\n" : printable(findings.text());
  surroundings.secrets.hide_in(shown);
  print(shown);
  return findings.has_passed() ? 0 : 1;
}

}  // namespace stoker::cli
