#include <fmt/core.h>
#include <sys/resource.h>
#include <unistd.h>

#include <csignal>

#include "cli/commands/commands.hpp"
#include "foundation/base/json.hpp"
#include "foundation/base/text.hpp"
#include "foundation/base/units.hpp"
#include "foundation/os/limits.hpp"
#include "foundation/printing/output.hpp"
#include "ipc/examination.hpp"
#include "launch/preflight/preflight.hpp"

namespace stoker::cli {
namespace {

Value limit_on(decltype(RLIMIT_AS) resource) {
  rlimit limit{};
  ::getrlimit(resource, &limit);
  return limit.rlim_cur == RLIM_INFINITY ? Value() : Value(limit.rlim_cur);
}

// This tries ptrace, since a container's system call filter shows in no other way.
bool can_trace() {
  const ipc::SharedBoard board(1);
  const ipc::Examination examination({.subjects = {{"supervisor", ::getpid()}}}, board);
  if (!os::Reaper::await(examination.pid(), 10)) {
    ::kill(examination.pid(), SIGKILL);
  }
  const Value findings = examination.findings();
  return std::ranges::any_of(findings.items(), [](const Value& process) {
    return std::ranges::any_of(process["threads"].items(), [](const Value& thread) {
      return !thread["frames"].items().empty();
    });
  });
}

Value facts_about_machine(const Value& survey) {
  const os::MemoryRoom memory = os::available_memory();
  Value facts = Value::table({{"cpu_budget", os::cpu_budget()},
                              {"cpus", ::sysconf(_SC_NPROCESSORS_ONLN)},
                              {"memory_bytes", memory.bytes},
                              {"memory_limited_by", memory.limited_by},
                              {"open_files", os::open_file_limit()},
                              {"processes", limit_on(RLIMIT_NPROC)},
                              {"locked_bytes", limit_on(RLIMIT_MEMLOCK)},
                              {"address_bytes", limit_on(RLIMIT_AS)},
                              {"ptrace", can_trace()},
                              {"gpus", survey.has("cards") ? survey["cards"] : Value::list()},
                              {"gpu_problem", survey["problem"]}});
  for (const char* key : {"driver", "nccl", "nccl_problem"}) {
    facts.set(key, survey[key]);
  }
  return facts;
}

std::string labelled(std::string_view label, const std::string& text) {
  return fmt::format("{:<12}{}\n", fmt::format("{}:", label), text);
}

std::string facts_text(const Value& facts) {
  const auto size = [&](const char* key) {
    return facts[key].is_null() ? "unlimited" : rough_size(facts[key].count());
  };
  std::string text =
      labelled("CPUs", fmt::format("a budget of {}, of this machine's {}",
                                   facts["cpu_budget"].count(), facts["cpus"].count())) +
      labelled("memory", fmt::format("{}, which {} leaves", size("memory_bytes"),
                                     facts["memory_limited_by"].text())) +
      labelled("limits",
               fmt::format("open files {}, processes {}, locked memory {}, address space {}",
                           facts["open_files"].count(),
                           facts["processes"].is_null() ? "unlimited" : to_json(facts["processes"]),
                           size("locked_bytes"), size("address_bytes"))) +
      labelled("ptrace", facts["ptrace"].boolean()
                             ? "allowed"
                             : "refused, so a process that hangs has to take its own stacks");
  std::size_t number = 0;
  for (const Value& card : facts["gpus"].items()) {
    text += labelled(fmt::format("GPU {}", number++),
                     card["name"].text() + ", " + rough_size(card["memory_bytes"].count()));
  }
  text += number == 0 ? labelled("GPUs", "none: " + facts["gpu_problem"].text())
                      : labelled("driver", "for CUDA " + facts["driver"].text());
  return text +
         labelled("NCCL", facts["nccl"].text_or("none: " + facts["nccl_problem"].text_or("")));
}

std::string suite_text(const Value& suite) {
  std::string text =
      fmt::format("\n{}, {}\n", suite["device"].text(), counted(suite["ranks"].count(), "rank"));
  for (const auto& [name, problem] : suite["checks"].entries()) {
    text += problem.text().empty() ? fmt::format("  ok      {}\n", name)
                                   : fmt::format("  FAILED  {}: {}\n", name, problem.text());
  }
  if (suite.has("bare_bytes_per_s")) {
    const double bare = suite["bare_bytes_per_s"].real();
    const double ring = suite["ring_bytes_per_s"].real();
    text += fmt::format(
        "  copies from the ring at {:.1f} GB/s, {:.0f}% of a bare pinned copy's {:.1f} GB/s\n",
        ring / 1e9, 100 * ring / bare, bare / 1e9);
  }
  return text;
}

// The suite runs under the supervisor, as training does, so that a hang or a crash is diagnosed.
Value run_suite(supervisor::Context& context, launch::Prepared& prepared, const std::string& device,
                std::uint64_t ranks) {
  prepared.job.task = ipc::task::CheckHardware{prepared.survey.has("nccl")};
  Value& runtime = prepared.job.config.slot("runtime");
  runtime.set("device", device);
  runtime.set("ranks", ranks);
  prepared.settings.runtime = config::RuntimeSettings(runtime);

  supervisor::Log log{&context.console, &context.secrets, nullptr};
  const supervisor::RunEnd run_end =
      supervisor::Supervisor(context, launch::plan_processes(prepared), log, nullptr, {}).run();
  Value suite = run_end.result;
  if (run_end.outcome.state != supervisor::Outcome::State::completed) {
    suite.slot("checks").set("the suite", run_end.outcome.reason);
  }
  suite.set("device", device);
  suite.set("ranks", ranks);
  return suite;
}

}  // namespace

int doctor_command(const Arguments& arguments, supervisor::Context& context) {
  launch::Prepared prepared =
      launch::prepare(context, "/dev/null",
                      {"name=doctor", "data.train.plugin=synthetic", "data.workers=0",
                       "runtime.threads=1", "runtime.max_restarts=0", "runtime.hang_timeout=30s",
                       "runtime.setup_timeout=2m", "runtime.stop_grace=10s"},
                      {.purpose = config::Purpose::data_only, .is_checkup = true});
  Value facts = facts_about_machine(prepared.survey);
  if (!arguments.json) {
    print(printable(facts_text(facts)));
  }

  std::vector<std::pair<std::string, std::uint64_t>> suites{{"cpu", 2}};
  if (const std::size_t gpus = facts["gpus"].items().size(); arguments.device == "simulated") {
    suites.emplace_back("simulated", 2);
  } else if (gpus > 0 && arguments.device != "cpu") {
    suites.emplace_back("cuda", prepared.survey.has("nccl") ? gpus : 1);
  }
  bool is_fit = arguments.device != "cuda" || suites.size() > 1;
  if (!is_fit) {
    context.console.show(
        ipc::log_record("error", "there is no GPU to test: " + facts["gpu_problem"].text()));
  }
  for (const auto& [device, ranks] : suites) {
    const Value suite = run_suite(context, prepared, device, ranks);
    context.heartbeat.begin("printing", {});
    is_fit = is_fit && std::ranges::all_of(suite["checks"].entries(), [](const auto& check) {
               return check.value.text().empty();
             });
    facts.slot("suites").push(suite);
    print(arguments.json ? "" : printable(suite_text(suite)));
  }
  print(arguments.json ? to_json(facts) + "\n" : "");
  return is_fit ? 0 : 1;
}

}  // namespace stoker::cli
