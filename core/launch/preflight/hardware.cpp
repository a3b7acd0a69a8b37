#include "launch/preflight/hardware.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cstdlib>

#include "foundation/base/text.hpp"
#include "foundation/os/limits.hpp"
#include "foundation/os/network.hpp"

namespace stoker::launch {
namespace {

// The batch script of `stoker submit` sets STOKER_DEVICE.
bool job_has_gpus() {
  const char* device = std::getenv("STOKER_DEVICE");
  return device != nullptr && std::string_view(device) == "cuda";
}

bool chooses_cpus(const Value& sbatch_option) {
  return std::ranges::any_of(
      std::array{"--cpus-per-", "-c", "--exclusive", "--mincpus"},
      [&](const char* start) { return sbatch_option.text().starts_with(start); });
}

bool asks_for_gpus(const Value& sbatch_option) {
  return std::ranges::any_of(
      std::array{"--gres=gpu", "--gres gpu", "--gpus", "-G"},
      [&](const char* start) { return sbatch_option.text().starts_with(start); });
}

class Fitter {
 public:
  Fitter(config::Config& config, const LaunchOptions& launch_options, ProbeSession& session)
      : config_(&config),
        launch_options_(&launch_options),
        session_(&session),
        nodes_(launch_options.runs_elsewhere ? config.value("slurm.nodes").count()
                                             : launch_options.launcher.nodes) {}

  Value run(const Value& model_library) {
    const bool is_script = config_->find("script.command") != nullptr;
    // Looking for GPUs takes a second, and a script chooses its own device.
    if (is_script && nodes_ == 1 && !is_auto("runtime.ranks") && is_auto("runtime.device") &&
        !session_->client().is_series()) {
      survey_ = Value::table({{"spans_ranks", true}});
    } else {
      settle_device(model_library);
    }
    const bool has_automatic_ranks = is_auto("runtime.ranks");
    settle_ranks();
    if (launch_options_->runs_elsewhere) {
      request_cpus(has_automatic_ranks);
    }
    if (is_script) {
      return survey_;
    }
    settle_cpus();
    if (is_auto("runtime.device")) {
      config_->set("runtime.device", "cpu");  // only to check a Slurm job before it is submitted
    }
    return survey_;
  }

 private:
  bool is_auto(const char* key) const { return config_->value(key) == Value("auto"); }
  bool trains() const { return launch_options_->purpose == config::Purpose::training; }
  std::uint64_t gpus() const {
    if (launch_options_->runs_elsewhere) {
      const bool uses_them =
          is_auto("runtime.device") || config_->value("runtime.device") == Value("cuda");
      return uses_them ? config_->value("slurm.gpus_per_node").count_or(0) : 0;
    }
    return config_->value("runtime.device") == Value("cuda") ? survey_["cards"].items().size() : 0;
  }
  std::uint64_t most_on_a_node(std::uint64_t ranks) const {
    return share_of(ranks, 0, nodes_).count;
  }

  void say(const std::string& text) const {
    if (launch_options_->launcher.node == 0 && !launch_options_->is_checkup) {
      session_->note(ipc::log_record("info", text));
    }
  }

  [[noreturn]] void refuse(const char* option, const std::string& text) const {
    const std::string where = launch_options_->launcher.nodes > 1 ? " on " + os::host_name() : "";
    throw bad_input(fmt::format("{}{}: {}", config_->place_of("runtime", option), where, text));
  }

  void settle_device(const Value& model_library) {
    const bool needs_gpu =
        is_auto("runtime.device") && !launch_options_->runs_elsewhere && job_has_gpus();
    if (needs_gpu) {
      config_->set("runtime.device", "cuda");
    }
    const std::string asked = config_->value("runtime.device").text();
    // Prefer the checkpoint's device, since another device computes different bits.
    const std::string wanted =
        asked == "auto" ? launch_options_->conditions["device"].text_or("cuda") : asked;
    survey_ = session_->client().survey({launch_options_->runs_elsewhere ? "cpu" : wanted,
                                         model_library.text_or(""), launch_options_->is_checkup},
                                        config_->value("runtime.setup_timeout").real());
    const std::string problem = survey_["problem"].text_or("");
    if (asked != "auto" && !problem.empty()) {
      refuse("device",
             fmt::format(
                 R"(runtime.device is "{}"{}, but {}; fix that, or set runtime.device = "cpu")",
                 asked, needs_gpu ? ", since the job has GPUs (STOKER_DEVICE)" : "", problem));
    }
    if (asked != "auto" || launch_options_->runs_elsewhere) {
      return;
    }
    const std::string chosen = problem.empty() ? wanted : "cpu";
    config_->set("runtime.device", chosen);
    std::string reason = problem.empty() ? "the checkpoint was made there" : problem;
    if (gpus() > 0) {
      reason =
          fmt::format("{} visible ({})", counted(gpus(), "GPU") + (gpus() == 1 ? " is" : " are"),
                      survey_["cards"].items().front()["name"].text());
    }
    say(fmt::format(R"(runtime.device = "auto" is "{}", since {})", chosen, reason));
  }

  std::uint64_t fitting_ranks() const {
    if (!survey_["spans_ranks"].boolean()) {
      return nodes_;
    }
    const std::uint64_t before = launch_options_->conditions["ranks"].count_or(0);
    const bool fits = before >= nodes_ && (gpus() == 0 || most_on_a_node(before) <= gpus());
    return fits ? before : nodes_ * std::max<std::uint64_t>(gpus(), 1);
  }

  void settle_ranks() {
    if (!trains()) {
      config_->set("runtime.ranks", 1);
    } else if (is_auto("runtime.ranks") ||
               (nodes_ > 1 && config_->value("runtime.ranks") == Value(1))) {
      config_->set("runtime.ranks", fitting_ranks());
      const std::string hardware =
          counted(nodes_, "node") +
          (gpus() > 0 ? " with " + counted(gpus(), "GPU") + (nodes_ > 1 ? " each" : "") : "");
      say(fmt::format("runtime.ranks comes to {}, {}", fitting_ranks(),
                      launch_options_->conditions["ranks"] == Value(fitting_ranks())
                          ? "as in the checkpoint"
                          : "for " + hardware));
    } else if (const std::uint64_t asked = config_->value("runtime.ranks").count();
               asked < nodes_ * gpus() && survey_["spans_ranks"].boolean()) {
      say(fmt::format(R"(runtime.ranks = {} leaves {} idle, which "auto" would use)", asked,
                      counted(nodes_ * gpus() - asked, "GPU")));
    }
    const std::uint64_t ranks = config_->value("runtime.ranks").count();
    if (ranks > 1 && !survey_["spans_ranks"].boolean()) {
      refuse("ranks",
             fmt::format("the run would have {} ranks, but the model '{}' can't keep their weights "
                         "equal (it lacks `spans_ranks`); run one rank, on one node",
                         ranks, config_->value("model.plugin").text()));
    }
    if (ranks < nodes_) {
      refuse(
          "ranks",
          fmt::format(
              R"(runtime.ranks is {}, on all nodes together, but there are {} nodes; raise it, or set it to "auto")",
              ranks, nodes_));
    }
    if (const std::uint64_t own = share_of(ranks, launch_options_->launcher.node, nodes_).count;
        gpus() > 0 && own > gpus()) {
      refuse(
          "ranks",
          fmt::format(
              R"({} on a node need a GPU each, but it has only {} ({}); lower runtime.ranks, or set runtime.device = "cpu")",
              counted(own, "rank"), gpus(),
              launch_options_->runs_elsewhere ? "slurm.gpus_per_node"
                                              : "within CUDA_VISIBLE_DEVICES"));
    }
  }

  // Slurm gives a task one CPU by default, however many ranks and loaders it starts.
  void request_cpus(bool has_automatic_ranks) {
    const std::uint64_t ranks = most_on_a_node(config_->value("runtime.ranks").count());
    const Value options = config_->value("slurm.options");
    if (!config_->value("slurm.cpus_per_node").is_null() ||
        std::ranges::any_of(options.items(), chooses_cpus)) {
      return;
    }
    if (has_automatic_ranks && gpus() == 0 && std::ranges::any_of(options.items(), asks_for_gpus)) {
      refuse("ranks",
             "slurm.options asks for GPUs but not for CPUs, so all ranks of a node would share one "
             "CPU; set slurm.gpus_per_node instead, or set slurm.cpus_per_node too");
    }
    if (ranks == 1 && gpus() == 0) {
      return;
    }
    const auto wanted = [&](const char* key) -> std::uint64_t {
      const std::uint64_t automatic = gpus() > 0 ? 2 : 1;
      return config_->value(key).count_or(automatic);
    };
    const std::uint64_t cpus = ranks * (wanted("runtime.threads") + wanted("data.workers"));
    config_->set("slurm.cpus_per_node", cpus);
    say(fmt::format("slurm.cpus_per_node comes to {}, for the threads and loaders of {}", cpus,
                    counted(ranks, "rank")));
  }

  void settle_cpus() {
    const std::uint64_t ranks = most_on_a_node(config_->value("runtime.ranks").count());
    if (gpus() > 0 && usable_cpus() < ranks && !launch_options_->runs_elsewhere) {
      say(fmt::format("{} share {}, which will slow their GPUs; under Slurm, raise --cpus-per-task",
                      counted(ranks, "rank"), counted(usable_cpus(), "CPU")));
    }
    const ProcessCounts counts = process_counts(*config_, *launch_options_, ranks);
    for (const auto& [key, count] :
         {std::pair("data.workers", counts.workers), {"runtime.threads", counts.threads}}) {
      if (is_auto(key)) {
        config_->set(key, count);
      }
    }
  }

  config::Config* config_;
  const LaunchOptions* launch_options_;
  ProbeSession* session_;
  std::uint64_t nodes_;
  Value survey_;
};

}  // namespace

std::uint64_t usable_cpus() {
  const char* given = std::getenv("STOKER_CPUS");
  if (given == nullptr || *given == '\0') {
    return os::cpu_budget();
  }
  const std::uint64_t cpus = parse_count(given).value_or(0);
  if (cpus == 0) {
    throw bad_input(
        fmt::format("STOKER_CPUS is '{}'; set it to a number of CPUs, or unset it", given));
  }
  return std::min<std::uint64_t>(cpus, os::cpu_budget());
}

// Loaders sleep while the ring is full, so on one or two CPUs the model's threads get them all.
ProcessCounts process_counts(const config::Config& config, const LaunchOptions& launch_options,
                             std::uint64_t ranks_on_node) {
  const std::uint64_t cpus = std::max<std::uint64_t>(usable_cpus() / ranks_on_node, 1);
  // The checkpoint's thread and worker counts apply only with the same number of ranks.
  const bool is_alike = launch_options.conditions["ranks"] == config.value("runtime.ranks");
  const auto settled = [&](const char* key, const char* condition, std::uint64_t fitting) {
    return config.value(key).count_or(
        is_alike ? launch_options.conditions[condition].count_or(fitting) : fitting);
  };
  const bool trains = launch_options.purpose == config::Purpose::training;
  const std::uint64_t workers =
      settled("data.workers", "workers", std::clamp<std::uint64_t>(trains ? cpus / 2 : cpus, 1, 8));
  return {workers,
          settled("runtime.threads", "threads",
                  cpus <= 2 ? cpus
                            : std::min<std::uint64_t>(cpus - std::min(workers, cpus / 2), 1024))};
}

Value fit_to_hardware(config::Config& config, const Value& model_library,
                      const LaunchOptions& launch_options, ProbeSession& session) {
  return Fitter(config, launch_options, session).run(model_library);
}

}  // namespace stoker::launch
