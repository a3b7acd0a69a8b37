// `stoker new` copies files from plugins/templates, and fills in the name.
#include <fmt/core.h>

#include <algorithm>
#include <cctype>

#include "cli/commands/commands.hpp"
#include "foundation/base/text.hpp"
#include "foundation/os/install.hpp"
#include "foundation/printing/output.hpp"

namespace stoker::cli {
namespace {

using Replacements = std::vector<std::pair<std::string, std::string>>;

// Replaces in one pass, so that a name that contains a placeholder stays as it is.
std::string filled_in(const std::string& text, const Replacements& replacements) {
  std::string result;
  for (std::string_view rest = text; !rest.empty();) {
    const auto found = std::ranges::find_if(
        replacements, [&](const auto& each) { return rest.starts_with(each.first); });
    result += found != replacements.end() ? found->second : rest.substr(0, 1);
    rest.remove_prefix(found != replacements.end() ? found->first.size() : 1);
  }
  return result;
}

// A line that starts with "native|" or "python|" is for that language alone.
std::string read_template(const std::string& name, bool is_python) {
  const std::string own = is_python ? "python|" : "native|";
  std::vector<std::string> kept;
  for (const std::string& line :
       split(os::read_file(os::prefix_path("share/stoker/templates/" + name)), '\n')) {
    if (!line.starts_with(is_python ? "native|" : "python|")) {
      kept.push_back(line.starts_with(own) ? line.substr(own.size()) : line);
    }
  }
  return join(kept, "\n");
}

// The name ends with the plugin's kind, so that it can't be a keyword or a C library name.
std::string class_name(const std::string& name, const std::string& kind) {
  std::string joined;
  bool starts_word = true;
  const std::string suffix = "_" + kind;
  for (const char letter : name.ends_with(suffix) ? name : name + suffix) {
    const bool separates = letter == '_' || letter == '-';
    if (!separates) {
      joined += starts_word ? static_cast<char>(std::toupper(letter)) : letter;
    }
    starts_word = separates;
  }
  return joined;
}

// Returns the schema's path as the URL that an editor takes after "#:schema".
std::string schema_url() {
  std::string url = "file://";
  for (const char letter : os::prefix_path("share/stoker/config.schema.json")) {
    url += is_plain_name({&letter, 1}) || letter == '/' || letter == '.'
               ? std::string(1, letter)
               : fmt::format("%{:02X}", static_cast<unsigned char>(letter));
  }
  return url;
}

void refuse_bad_name(const std::string& name) {
  if (!is_plain_name(name) || std::isalpha(name.front()) == 0) {
    throw bad_input(fmt::format(
        "'{}' can't name a plugin; use ASCII letters, digits, '_' and '-', with a letter first, "
        "and give any other folder with --out",
        name));
  }
  if (name == "test" || os::exists(os::installed_path("plugins/" + name + ".so"))) {
    throw bad_input(
        fmt::format("the name '{0}' is taken by Stoker itself; choose another, as my_{0}", name));
  }
}

void write_experiment(const Arguments& arguments) {
  const std::string& name = arguments.target;
  if (const std::string last = os::Path(name).filename();
      last.find_first_not_of('.') == std::string::npos) {
    throw bad_input(
        fmt::format("'{}' names no file; give a name, and any folder with --out", name));
  }
  const os::Path file = os::Path(arguments.out) / (name.ends_with(".toml") ? name : name + ".toml");
  if (std::error_code ignored; exists(std::filesystem::symlink_status(file, ignored))) {
    throw bad_input(file.string() + " exists already; choose another name");
  }
  const std::string text =
      filled_in(read_template("experiment.toml", false), {{"SCHEMA_URL", schema_url()}});
  os::make_folders(std::filesystem::absolute(file).parent_path());
  os::replace_file(std::filesystem::absolute(file), text);
  print(printable(fmt::format("Wrote {}. It runs as it stands:\n\n  stoker run {}\n", file.string(),
                              shell_word(file))));
}

void write_project(const Arguments& arguments) {
  const std::string& name = arguments.target;
  const std::string& kind = arguments.kind;
  refuse_bad_name(name);
  const os::Path folder = arguments.out.empty() ? name : arguments.out;
  if (std::error_code ignored;
      os::exists(folder) && !(is_directory(folder, ignored) && is_empty(folder, ignored))) {
    throw bad_input(fmt::format(
        "{} exists already, and is no empty folder; choose another name, or a folder with --out",
        folder.string()));
  }

  const bool is_python = arguments.language == "python";
  const bool is_libtorch = arguments.language == "libtorch";
  if (is_libtorch && kind != "model") {
    throw bad_input("only a model is written with libtorch; use --lang cpp for a " + kind);
  }
  const std::string stem = is_libtorch ? kind + ".libtorch" : kind;
  const std::string extension = is_python ? "py" : is_libtorch ? "cpp" : arguments.language;
  // A module named by the user might hide one of Python's own.
  const std::string source = is_python ? kind + ".py" : name + "." + extension;
  const Replacements replacements{{"my_plugin", name},
                                  {"MyPlugin", class_name(name, kind)},
                                  {"MY_SOURCE", source},
                                  {"MY_KIND", kind},
                                  {"MY_LANGUAGE", arguments.language == "c" ? "C" : "CXX"},
                                  // Debug information for libtorch's headers is slow to compile.
                                  {"MY_BUILD_TYPE", is_libtorch ? "Release" : "RelWithDebInfo"},
                                  {"MY_COMPONENTS", is_libtorch ? "COMPONENTS torch " : ""},
                                  {"MY_LIBRARIES", is_libtorch ? "LIBRARIES stoker::torch " : ""},
                                  {"STOKER_PREFIX", os::prefix_path("")},
                                  {"SCHEMA_URL", schema_url()}};
  Replacements files{{source, stem + "." + extension},
                     {name + ".toml", stem + ".toml"},
                     {"README.md", "README.md.in"},
                     {".gitignore", "gitignore.in"}};
  if (!is_python) {
    files.emplace_back("CMakeLists.txt", "CMakeLists.txt.in");
  }
  for (auto& [file, text] : files) {
    text = filled_in(read_template(text, is_python), replacements);
  }
  os::make_folders(folder);
  for (const auto& [file, text] : files) {
    os::replace_file(folder / file, text);
  }
  print(printable(fmt::format(
      "Wrote {0}, with the {1} in {2}. Next:\n\n  cd {3}\n{4}  stoker run {5}.toml\n"
      "  stoker plugins test {5}.toml\n",
      folder.string(), kind,
      source + (is_libtorch || (is_python && kind == "model") ? ", which needs PyTorch" : ""),
      shell_word(folder), is_python ? "" : "  cmake -B build && cmake --build build\n", name)));
}

}  // namespace

int new_command(const Arguments& arguments) {
  if (arguments.target.empty()) {
    throw bad_input("NAME is empty; give one, as in `stoker new " + arguments.kind + " mine`");
  }
  if (arguments.kind == "experiment" && arguments.language != Arguments().language) {
    throw bad_input("an experiment is a config, and has no language; leave out --lang");
  }
  (arguments.kind == "experiment" ? write_experiment : write_project)(arguments);
  return 0;
}

}  // namespace stoker::cli
