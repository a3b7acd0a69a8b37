#include "launch/preflight/preflight.hpp"

#include <fmt/core.h>

#include "config/document.hpp"
#include "config/redaction.hpp"
#include "config/resolve.hpp"
#include "config/rules.hpp"
#include "data/order/plan.hpp"
#include "foundation/base/json.hpp"
#include "foundation/base/text.hpp"
#include "foundation/os/limits.hpp"
#include "ipc/kept_code.hpp"
#include "launch/preflight/hardware.hpp"
#include "launch/preflight/plugin_finder.hpp"
#include "launch/preflight/python.hpp"
#include "launch/preflight/script.hpp"
#include "storage/checkpoint/weights.hpp"
#include "storage/review/choice.hpp"
#include "storage/sweep/settings.hpp"

namespace stoker::launch {
namespace {

Value job_config(const config::Config& config, config::Purpose purpose) {
  Value values = config.values();
  if (purpose == config::Purpose::data_only) {
    Value training_data;
    for (const auto& [key, value] : values["data"].entries()) {
      if (key == "train" || !config::is_set(key, value)) {
        training_data.set(key, value);
      }
    }
    values.set("data", training_data);
  }
  return values;
}

void throw_problems_in(const Value& inspection, const config::Config& config) {
  config::Problems problems;
  for (const Value& problem : inspection["problems"].items()) {
    problems.add(config.place_of(problem["table"].text(), problem["option"].text()),
                 problem["text"].text());
  }
  if (!inspection["metrics"].items().empty()) {
    std::vector<std::string> reported = inspection["metrics"].texts();
    reported.emplace_back("samples");
    config::check_metric_names(config, reported, problems);
  }
  problems.throw_if_any();
}

// A Slurm job inherits the environment, so that is how its secrets reach it.
void hand_secrets_to_job(const config::Config& config) {
  config::Redactor redactor(config.settings());
  for (const config::Setting& setting : config.settings()) {
    if (setting.table == config::KeyPath{"slurm"} && redactor.shown(setting) != setting.value) {
      throw bad_input(fmt::format(
          "{}: {} holds a secret, which the batch script would store; export it before you submit, "
          "since the job inherits the environment, and write $NAME without braces where a command "
          "needs it",
          setting.origin.place, setting.key()));
    }
  }
  redactor.export_placeholders();
}

void require_room_for(const data::Plan& plan, const cluster::Launcher& launcher) {
  const std::uint64_t ranks =
      share_of(plan.settings.runtime.ranks, launcher.node, launcher.nodes).count;
  const data::RingSize& ring = plan.ring;
  constexpr std::uint64_t other_files = 32;
  // The supervisor holds each slot, and a socket, a pipe and a log for each child.
  const std::uint64_t files = ranks * (ring.slots + 3 * std::uint64_t{plan.settings.workers}) +
                              4 * (ranks - 1) + (launcher.nodes - 1) + other_files;
  if (files > os::open_file_limit()) {
    throw bad_input(
        fmt::format("{} and {} in the ring need {} open files, but the limit is {}; lower "
                    "data.workers or data.prefetch, or raise it (ulimit -n)",
                    counted(ranks * plan.settings.workers, "loader"),
                    counted(ranks * ring.slots, "slot"), files, os::open_file_limit()));
  }
  try {
    os::require_memory(
        ranks * ring.slots * ring.slot_bytes,
        fmt::format("the ring, with {} for batches,", counted(ranks * ring.slots, "slot")));
  } catch (const Failure& failure) {
    throw bad_input(fmt::format("{}; lower data.batch_size or data.prefetch", failure.what()));
  }
}

// Records what checkpoints store about the run, so that a resume can be compared with it.
void add_identity(ipc::Job& job, const config::Config& config, const data::Plan& plan,
                  const Value& plugins) {
  job.identity.fixed = config.fixed_values();
  const config::Redactor redactor(config.settings());
  for (const plugin::SetInfo& set : plan.sets) {
    // A dataset may give its URL as its fingerprint.
    const Value fingerprint = redactor.masked(set.fingerprint, "");
    job.identity.data.set(set.name, Value::table({{"description", set.text()},
                                                  {"contents", set.contents()},
                                                  {"fingerprint", fingerprint},
                                                  {"order", set.order}}));
  }
  job.identity.tables = config.values_by_table();
  job.identity.conditions = Value::table(
      {{"ranks", config.value("runtime.ranks")},
       {"device", config.value("runtime.device")},
       {"threads", config.value("runtime.threads")},
       {"deterministic", config.value("runtime.deterministic")},
       {"workers", config.value("data.workers")},
       {"keeps_text", job.keeps_text},
       {"model_version", plugins[config.value("model.plugin").text_or("")]["version"]}});
}

// Pins model.weights to one file, since a run's best checkpoint changes. A resume needs it only
// for frozen weights, and takes the config's value if the file has moved.
void pin_weights(config::Config& config, const LaunchOptions& launch_options,
                 ProbeSession& session) {
  const Value& given = config.value("model.weights");
  if (given.is_null()) {
    return;
  }
  const std::string used = launch_options.used_weights.text_or("");
  const bool has_moved = launch_options.lacks_frozen_weights && !used.empty() && !os::exists(used);
  if (!launch_options.conditions.is_null() && !has_moved) {
    config.set("model.weights", launch_options.used_weights);
    return;
  }
  try {
    const os::Path file = review::weights_at(sweep::run_meant_by(given.text()));
    checkpoint::open_weights(file, [&] { session.signals().check_signals(); });
    config.set("model.weights", file.string());
  } catch (const Failure& failure) {
    throw bad_input(
        fmt::format("{}: model.weights: {}", config.place_of("model", "weights"), failure.what()));
  }
}

Checked check_config(ProbeSession& session, config::Node document,
                     const LaunchOptions& launch_options) {
  supervisor::Context& context = session.context();
  const config::Purpose purpose = launch_options.purpose;
  if (launch_options.runs_elsewhere) {
    document.child("slurm", document.origin);
  }
  context.heartbeat.begin("checking the plugins", {unconfigured_setup_seconds});
  PluginFinder finder(session.client());
  config::Config config = config::resolve(
      std::move(document), purpose,
      [&](auto& plugins, const auto& plugin_path) { finder.describe(plugins, plugin_path); });
  config.add_secrets_to(context.secrets);
  if (launch_options.runs_elsewhere) {
    hand_secrets_to_job(config);
  }
  const bool is_script = config.find("script.command") != nullptr;
  if (is_script) {
    // A job's own setup may provide the program.
    if (!launch_options.runs_elsewhere) {
      check_script_command(config);
    }
    keep_script_code(config, launch_options.runs_elsewhere || session.client().is_series(),
                     session);
  }
  finder.add_folders_to(config);
  session.signals().set_runtime(config::RuntimeSettings(config.values()["runtime"]));
  if (!finder.in_python().is_null()) {
    settle_interpreter(config, session);
    session.client().use_python(config.values()["python"]);
  }
  pin_weights(config, launch_options, session);
  const std::string unsettled_toml = config.toml();
  bool starts_early = launch_options.starts_early && !is_script && !finder.in_python().is_null();
  if (starts_early) {
    session.client().add_variable(context.spares.import_log("probe"));
  }
  const auto start_if_ranks_are_known = [&] {
    if (config.value("runtime.ranks") != Value("auto") && std::exchange(starts_early, false)) {
      start_early(config, finder.in_python(), launch_options, context);
    }
  };
  start_if_ranks_are_known();
  Value survey;
  if (purpose != config::Purpose::trackers_only) {
    survey =
        fit_to_hardware(config, finder.found()[config.value("model.plugin").text_or("")]["library"],
                        launch_options, session);
  }

  start_if_ranks_are_known();

  ipc::Job job{.config = job_config(config, purpose),
               .in_python = finder.in_python(),
               .interpreter = wanted_interpreter(config),
               .prepared = config::restore_secrets_in_prepared(launch_options.prepared, config),
               .takes_packed = survey["takes_packed"] == Value(true),
               .task = purpose == config::Purpose::data_only ? ipc::Task(ipc::task::BenchData())
                                                             : ipc::Task(),
               .purpose = static_cast<int>(launch_options.task),
               .continues = !launch_options.conditions.is_null(),
               .fetches_clone = launch_options.fetches_clone,
               .online = launch_options.online,
               .keeps_text = launch_options.keeps_text,
               .run = launch_options.tracked_run};
  for (const auto& [name, plugin] : finder.found().entries()) {
    job.libraries.set(name, plugin["library"]);
  }
  const config::RuntimeSettings runtime(job.config["runtime"]);
  const std::uint64_t most_hazards =
      config::most_skipped_samples(std::as_const(job).config["data"]);
  const bool has_plugins = !is_script || !finder.found().entries().empty();
  const Value inspection =
      !has_plugins ? Value()
                   : session.client().inspect(
                         job, {runtime.setup_seconds, runtime.hang_seconds, most_hazards});
  throw_problems_in(inspection, config);
  job.secrets = config::secrets_by_name(config);
  job.sets = inspection["sets"];
  job.cache = inspection["cache"];
  job.hazards = inspection["hazards"];
  job.prepared = inspection["prepared"];
  return {config,
          job,
          finder.found(),
          session.client().is_series() ? os::Fd() : session.client().take_cache(),
          session.notes(),
          survey,
          unsettled_toml,
          inspection["metrics"],
          inspection["versions"],
          inspection["clone"]};
}

}  // namespace

void LaunchOptions::recall(const journal::RunFolder& folder) {
  if (folder.holds_run() && !folder.read_summary().has("script")) {
    const Value manifest =
        checkpoint::Store(folder.checkpoints()).newest_manifest().value_or(Value());
    conditions = manifest["conditions"];
    lacks_frozen_weights = checkpoint::lacks_frozen_weights(manifest);
    keeps_text = conditions.is_null() || conditions["keeps_text"] == Value(true);
    prepared = conditions.is_null() ? Value() : folder.read_prepared();
    used_weights = folder.read_summary()["settings"]["model.weights"];
  }
}

std::string Prepared::length_text() const {
  return total_steps > 0 ? counted(total_steps, "step") : counted(settings.epochs, "epoch");
}

ipc::Job prepare_trackers(supervisor::Context& context, const os::Path& file,
                          const std::vector<std::string>& overrides) {
  config::Node document = read_config(context, file, overrides);
  ProbeSession session(context);
  return check_config(session, std::move(document), {.purpose = config::Purpose::trackers_only})
      .job;
}

Value fetch_clone(supervisor::Context& context, const std::string& tracker) {
  config::Node document{.key = "", .origin = {"clone", std::filesystem::current_path()}};
  document.child("trackers", document.origin).child(tracker, document.origin);
  ProbeSession session(context);
  const Checked checked =
      check_config(session, std::move(document),
                   {.purpose = config::Purpose::trackers_only, .fetches_clone = true});
  return parse_json(checked.clone.text()).value_or(Value());
}

void restore_from_mirror(supervisor::Context& context, config::Node document,
                         const std::optional<os::Path>& folder) {
  if (document.find("mirror") == nullptr) {
    return;
  }
  if (config::Node* trackers = document.find("trackers")) {
    std::erase_if(trackers->children,
                  [](const config::Node& table) { return table.key != config::mirror_name; });
  }
  const std::string path = folder ? std::filesystem::absolute(*folder).string() : "";
  const std::string code = ipc::KeptCode::of_this_process().archive();
  ProbeSession session(context);
  check_config(session, std::move(document),
               {.purpose = config::Purpose::trackers_only,
                .tracked_run = Value::table({{"folder", path}, {"started", 0.0}})});
  // The run's own probe keeps the code, and this one's would pass for a launch's.
  ipc::KeptCode::of_this_process().replace(code);
}

config::Node read_config(supervisor::Context& context, const os::Path& file,
                         const std::vector<std::string>& overrides) {
  context.heartbeat.begin("reading " + file.string(), {unconfigured_setup_seconds});
  return config::load_document(file, overrides);
}

Prepared prepare(supervisor::Context& context, const os::Path& file,
                 const std::vector<std::string>& overrides, const LaunchOptions& launch_options) {
  config::Node document = read_config(context, file, overrides);
  ProbeSession session(context);
  return prepare(session, std::move(document), launch_options);
}

Prepared prepare(ProbeSession& session, config::Node document,
                 const LaunchOptions& launch_options) {
  const bool runs_kept_code = ipc::KeptCode::of_this_process().size() > 0;
  Checked checked = check_config(session, std::move(document), launch_options);
  if (const config::Settings settings(checked.job.config); settings.script) {
    session.context().heartbeat.begin("printing", {});
    return {std::move(checked), settings, 0, runs_kept_code};
  }
  const data::Plan plan(checked.job);
  if (!launch_options.runs_elsewhere) {
    require_room_for(plan, launch_options.launcher);
  }
  add_identity(checked.job, checked.config, plan, checked.plugins);
  session.context().heartbeat.begin("printing", {});
  return {std::move(checked), plan.settings, plan.schedule.total_steps()};
}

void set_folder(Prepared& prepared, const journal::RunFolder& folder) {
  prepared.job.folder = std::filesystem::absolute(folder.path()).string();
  // Python code may change the working directory.
  const bool may_move = !prepared.job.in_python.is_null();
  prepared.job.checkpoints =
      may_move ? std::filesystem::absolute(folder.checkpoints()) : folder.checkpoints();
}

void set_process_counts(Prepared& prepared, std::uint64_t workers, std::uint64_t threads) {
  if (prepared.settings.script) {
    return;
  }
  prepared.job.config.slot("data").set("workers", workers);
  prepared.job.config.slot("runtime").set("threads", threads);
  prepared.settings = config::Settings(prepared.job.config);
}

}  // namespace stoker::launch
