#include "launch/preflight/script.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <cstdlib>
#include <limits>

#include "foundation/base/text.hpp"
#include "foundation/os/install.hpp"
#include "foundation/os/spawn.hpp"
#include "foundation/printing/output.hpp"
#include "ipc/kept_code.hpp"

namespace stoker::launch {
namespace {

bool is_file(const os::Path& path) {
  std::error_code ignored;
  return std::filesystem::is_regular_file(path, ignored);
}

bool is_program(const os::Path& path) { return is_file(path) && ::access(path.c_str(), X_OK) == 0; }

std::optional<os::Path> find_program(const std::string& name, const os::Path& directory) {
  const char* search_path = std::getenv("PATH");
  for (const std::string& folder : split(name.find('/') != std::string::npos ? ""
                                         : search_path != nullptr            ? search_path
                                                                             : "/bin:/usr/bin",
                                         ':')) {
    if (os::Path path = directory / folder / name; is_program(path)) {
      return path;
    }
  }
  return std::nullopt;
}

// A shell runs a text file without "#!" by itself, but the kernel doesn't.
bool lacks_interpreter(const os::Path& program) {
  std::string start;
  const bool is_readable =
      ::access(program.c_str(), R_OK) == 0 && os::File(program, O_RDONLY).read_more(start, 256);
  return is_readable && !start.starts_with("#!") && start.find('\0') == std::string::npos;
}

std::string cure_for_program(const std::string& name, const os::Path& directory) {
  const std::string python = find_program("python", directory) ? "python" : "python3";
  const auto instead = [](const std::string& words) {
    return fmt::format("; did you mean `stoker exec -- {}`?", words);
  };
  if (name.ends_with(".py") && (is_file(directory / name) || name.find(' ') == std::string::npos)) {
    return instead(python + " " + shell_word(name));
  }
  if (is_file(directory / name)) {
    return instead(is_program(directory / name) && !lacks_interpreter(directory / name)
                       ? shell_word("./" + name)
                       : "bash " + shell_word(name));
  }
  if (name.find(' ') != std::string::npos) {
    return R"(; give each word by itself, as `stoker exec -- python train.py` or command = ["python", "train.py"])";
  }
  if (name.find('=') != std::string::npos) {
    return "; overrides go before `--`, and the script's variables before `stoker`";
  }
  if (const auto meant = closest(name, {"python", "python3"}); meant && python != name) {
    return instead(python + " ...");
  }
  return "; check its spelling, or activate the environment that has it";
}

std::vector<std::string> source_files_in_command(const config::Config& config) {
  const os::Path directory = config.value("script.directory").text();
  std::vector<std::string> files;
  for (const std::string& word : config.value("script.command").texts()) {
    if ((word.ends_with(".py") || word.ends_with(".sh")) && is_file(directory / word)) {
      files.push_back((directory / word).lexically_normal());
    }
  }
  return files;
}

}  // namespace

void check_script_command(const config::Config& config) {
  const os::Path directory = config.value("script.directory").text();
  if (std::error_code ignored; !std::filesystem::is_directory(directory, ignored)) {
    throw bad_input(fmt::format("{}: script.directory is {}, which is not a folder; set it anew",
                                config.place_of("script", "directory"), directory.string()));
  }
  const std::string name = config.value("script.command").items().front().text();
  const std::optional<os::Path> program = find_program(name, directory);
  if (!program || lacks_interpreter(*program)) {
    throw bad_input(fmt::format("{}: '{}' {}{}", config.place_of("script", "command"), name,
                                name.find('/') == std::string::npos && !program
                                    ? "is not a program in PATH"
                                : os::exists(directory / name) || program ? "is not a program"
                                                                          : "does not exist",
                                cure_for_program(name, directory)));
  }
}

std::vector<std::string> code_search_command(const config::Config& config) {
  const os::Path directory = config.value("script.directory").text();
  const os::Path program = config.value("script.command").items().front().text();
  const std::vector<std::string> files = source_files_in_command(config);
  const bool is_python = program.filename().string().starts_with("python");
  const std::optional<os::Path> python =
      find_program(is_python ? program.string() : "python3", directory);
  if (!python || (!is_python && files.empty())) {
    return {};
  }
  std::vector<std::string> command{
      *python, os::installed_path("python/keep_sources.py"),
      fmt::format("/proc/{}/fd/{}", ::getpid(), ipc::KeptCode::of_this_process().fd().get()),
      directory};
  command.insert(command.end(), files.begin(), files.end());
  return command;
}

void keep_script_code(const config::Config& config, bool starts_later, ProbeSession& session) {
  for (const std::string& file : source_files_in_command(config)) {
    ipc::KeptCode::of_this_process().keep_if_older(file, std::numeric_limits<double>::infinity());
  }
  static std::set<std::vector<std::string>> searched;  // a sweep asks for each trial
  if (const std::vector<std::string> search = code_search_command(config);
      starts_later && !search.empty() && searched.insert(search).second) {
    os::output_of(search, config.value("runtime.setup_timeout").real(), STDERR_FILENO,
                  [&] { session.signals().check_signals(); });
  }
}

}  // namespace stoker::launch
