// One program plays every role. The user starts it as the keeper, and it starts the other roles as
// `stoker --role ROLE NUMBER PARENT`.

#include <unistd.h>

#include <map>

#include "cli/commands/commands.hpp"
#include "cli/roles/child.hpp"
#include "foundation/base/text.hpp"
#include "foundation/printing/output.hpp"
#include "ipc/launch.hpp"
#include "launch/preflight/probe_session.hpp"
#include "supervisor/cluster/launcher.hpp"
#include "supervisor/loop/keeper.hpp"
#include "tools/sweep/pool.hpp"

namespace stoker::cli {
namespace {

constexpr int usage_status = 2;
constexpr std::size_t role_words = 4;

int as_user_command(const std::vector<std::string>& words) {
  const Arguments arguments = syntax::parse_arguments(words);
  if (arguments.exit_status) {
    return *arguments.exit_status;
  }
  const std::map<std::string, int (*)(const Arguments&)> commands{
      {"status", status_command},
      {"metrics", metrics_command},
      {"stop", stop_command},
      {"stacks", stacks_command},
      {"new", new_command},
      {"paths", paths_command},
      {"completion", completion_command},
      {"ls", ls_command},
      {"compare", compare_command},
      {"report", report_command},
      {"logs", logs_command}};
  const auto command = commands.find(arguments.command);
  return command != commands.end() ? command->second(arguments) : supervisor::run_keeper(words);
}

int as_supervisor(pid_t keeper) {
  const std::map<std::string, int (*)(const Arguments&, supervisor::Context&)> commands{
      {"run", run_command},         {"resume", resume_command},
      {"sweep", sweep_command},     {"eval", eval_command},
      {"predict", predict_command}, {"check", check_command},
      {"plugins", plugins_command}, {"bench", bench_command},
      {"sync", sync_command},       {"submit", submit_command},
      {"doctor", doctor_command},   {"plugins test", plugins_test_command},
      {"schema", schema_command},   {"complete", complete_command},
      {"exec", exec_command},       {"tune", tune_command},
      {"export", export_command},   {"clone", clone_command}};
  cluster::take_share_of_machine();
  // If a script has started this command, our own processes are not that script's.
  ::unsetenv(ipc::ScriptBoard::variable);
  ::unsetenv("STOKER_FIRST_PYTHON");
  supervisor::Context context(keeper);
  const auto given = ipc::read_shared<Value>(os::Fd::inherited(supervisor::arguments_fd));
  const Arguments arguments = syntax::parse_arguments(given.texts());
  int status = usage_status;
  try {
    status = commands.at(arguments.command)(arguments, context);
  } catch (const launch::Interrupted& interrupted) {
    context.console.show(ipc::log_record(
        "info", os::signal_name(interrupted.signal) + ": stopped before anything was changed"));
    status = 128 + interrupted.signal;
  } catch (const ReaderGone&) {
    status = 0;
  } catch (const std::exception& thrown) {
    Value error = ipc::log_record("error", as_failure(thrown).what());
    context.secrets.hide_in_record(error);
    context.console.show(error);
  }
  context.console.finish();
  return status;
}

int run_role(const std::vector<std::string>& words) {
  if (words.size() < role_words || words[0] != ipc::role_flag) {
    return as_user_command(words);
  }
  const auto parent = static_cast<pid_t>(parse_count(words[3]).value_or(0));
  if (words[1] == "supervisor") {
    return as_supervisor(parent);
  }
  if (words[1] == sweep::trial_role) {
    return os::follow_parent(parent, SIGKILL)
               ? supervisor::run_keeper({words.begin() + role_words, words.end()})
               : 1;
  }
  roles::run_child(words[1], static_cast<unsigned>(parse_count(words[2]).value_or(0)), parent);
  return 0;
}

}  // namespace
}  // namespace stoker::cli

int main(int count, char** words) {
  using namespace stoker;
  os::open_missing_standard_fds();
  os::ignore_write_signals();
  try {
    return cli::run_role({words + 1, words + count});
  } catch (const ReaderGone&) {
    return 0;
  } catch (const std::exception& thrown) {
    os::write_fully(STDERR_FILENO, "stoker: error: " + printable(as_failure(thrown).what()) + "\n");
    return cli::usage_status;
  }
}
