#include "launch/preflight/python.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <cstdlib>
#include <map>

#include "foundation/base/text.hpp"
#include "foundation/base/units.hpp"
#include "foundation/os/clock.hpp"
#include "foundation/os/install.hpp"
#include "foundation/os/spawn.hpp"
#include "launch/preflight/preflight.hpp"

namespace stoker::launch {
namespace {

// Any Python, even Python 2, can run this script.
constexpr const char* version_script =
    "import sys; v = sys.version_info; sys.stdout.write('\\n%s\\n%s\\n%d\\n%s' % ("
    "sys.executable, getattr(getattr(sys, 'implementation', None), 'name', 'cpython'), "
    "v[0] * 100 + v[1], sys.version.split()[0]))";

// Returns "" if the interpreter fails.
std::string query_version(const std::string& interpreter, double timeout_seconds,
                          ProbeSession& session) {
  const supervisor::Heartbeat& heartbeat = session.context().heartbeat;
  heartbeat.begin("waiting for " + interpreter + " to start",
                  {timeout_seconds + unconfigured_setup_seconds});
  const double deadline = os::steady_seconds() + timeout_seconds;
  const std::optional<std::string> answer =
      os::output_of({interpreter, "-c", version_script}, timeout_seconds, STDERR_FILENO,
                    [&] { session.signals().answer(); });
  if (!answer && os::steady_seconds() >= deadline) {
    throw bad_input(
        fmt::format("{} has not started within {}; if its file system is that slow, raise "
                    "runtime.setup_timeout",
                    interpreter, exact_duration(timeout_seconds)));
  }
  heartbeat.begin("checking the plugins", {unconfigured_setup_seconds});
  return answer.value_or("");
}

}  // namespace

std::string wanted_interpreter(const config::Config& config) {
  if (const Value& given = config.value("python.executable"); !given.is_null()) {
    // The config has turned a bare name such as "python3.12" into a path, so undo that.
    const os::Path path = given.text();
    const bool is_bare = path.parent_path() == config.find("python.executable")->origin.base;
    return is_bare && !os::exists(path) ? path.filename() : path;
  }
  // A script's trackers should use the script's own packages.
  if (const Value& command = config.value("script.command"); !command.items().empty()) {
    const os::Path program = command.items().front().text();
    if (program.has_parent_path() && program.filename().string().starts_with("python")) {
      return config.value("script.directory").text() / program;
    }
  }
  if (const char* given = std::getenv("STOKER_PYTHON"); given != nullptr && *given != '\0') {
    return given;
  }
  for (const char* variable : {"VIRTUAL_ENV", "CONDA_PREFIX"}) {
    const char* folder = std::getenv(variable);
    if (folder != nullptr && *folder != '\0' && os::exists(os::Path(folder) / "bin/python")) {
      return os::Path(folder) / "bin/python";
    }
  }
  // If pip has installed Stoker into a virtual environment, use that environment's interpreter.
  return os::exists(os::prefix_path("pyvenv.cfg")) ? os::prefix_path("bin/python") : "python3";
}

void settle_interpreter(config::Config& config, ProbeSession& session) {
  constexpr std::uint64_t oldest = 310;
  const std::string wanted = wanted_interpreter(config);
  const auto refuse = [&](const std::string& why) {
    return bad_input(
        fmt::format("{}: the config needs CPython 3.10 or later, but {} {}; activate an "
                    "environment that has one, or set python.executable",
                    config.place_of("python", "executable"), wanted, why));
  };
  static std::map<std::string, std::vector<std::string>> answers;  // a sweep asks for each trial
  std::vector<std::string>& lines = answers[wanted];
  if (lines.empty()) {
    lines =
        split(query_version(wanted, config.value("runtime.setup_timeout").real(), session), '\n');
  }
  if (lines.size() < 4) {
    const bool is_path = wanted.find('/') != std::string::npos;
    throw refuse(!is_path             ? "is not in PATH, or does not run"
                 : os::exists(wanted) ? "does not run as a Python interpreter"
                                      : "does not exist");
  }
  const auto answer = lines.end() - 4;
  if (answer[1] != "cpython" || parse_count(answer[2]).value_or(0) < oldest) {
    throw refuse(
        fmt::format("is {} {}", answer[1] == "cpython" ? "version" : answer[1], answer[3]));
  }
  config.set("python.executable", answer[0]);
  if (const std::string folder = config.value("python.directory").text(); !os::exists(folder)) {
    throw bad_input(fmt::format("{}: python.directory is {}, which does not exist; set it anew",
                                config.place_of("python", "directory"), folder));
  }
}

}  // namespace stoker::launch
