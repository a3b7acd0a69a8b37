#include "launch/run/git_state.hpp"

#include <algorithm>
#include <array>

#include "config/redaction.hpp"
#include "foundation/base/text.hpp"
#include "foundation/os/clock.hpp"
#include "foundation/os/spawn.hpp"

namespace stoker::launch {
namespace {

// Returns the name in text that ends like `name = ` or `"name": `, or else "".
std::string assigned_name(std::string_view before) {
  const std::size_t last = before.find_last_not_of(" \t=:\"']");
  if (last == std::string_view::npos ||
      before.find_first_of("=:", last) == std::string_view::npos) {
    return "";
  }
  std::size_t first = last + 1;
  while (first > 0 && is_plain_name(before.substr(first - 1, 1))) {
    --first;
  }
  return std::string(before.substr(first, last + 1 - first));
}

// In source code only a quoted text can be a secret, since `token=tokens[0]` is an expression.
std::string masked_literals(std::string line, const config::Redactor& redactor) {
  for (std::size_t open = 0; (open = line.find_first_of("\"'", open)) != std::string::npos;) {
    const std::size_t close = line.find(line[open], open + 1);
    if (close == std::string::npos) {
      break;
    }
    const std::string literal = line.substr(open + 1, close - open - 1);
    const bool is_template = literal.find('{') != std::string::npos;
    const std::string shown =
        is_template ? literal
                    : redactor.masked(literal, assigned_name(line.substr(0, open))).text();
    line.replace(open + 1, literal.size(), shown);
    open += shown.size() + 2;
  }
  return line;
}

// In other files, such as .env and YAML, a value needs no quotes.
std::string masked_setting(const std::string& line, const config::Redactor& redactor) {
  const std::size_t value = line.find_first_not_of(" =:", line.find_first_of("=:"));
  if (value == std::string::npos || line.find_first_of("\"'$") != std::string::npos) {
    return masked_literals(line, redactor);
  }
  const std::string start = line.substr(0, value);
  return redactor
      .masked(start + redactor.masked(line.substr(value), assigned_name(start)).text(), "")
      .text();
}

}  // namespace

std::string masked_diff(std::string diff, const Secrets& secrets) {
  secrets.hide_in(diff);
  const std::vector<config::Setting> no_settings;
  const config::Redactor redactor(no_settings);
  std::vector<std::string> lines = split(diff, '\n');
  bool is_source = false;
  bool is_in_hunk = false;
  for (std::string& line : lines) {
    if (line.starts_with("diff ")) {
      is_in_hunk = false;
      is_source = std::ranges::any_of(std::array{".py", ".cpp", ".hpp", ".c", ".h", ".cu"},
                                      [&](const char* suffix) { return line.ends_with(suffix); });
    }
    is_in_hunk = is_in_hunk || line.starts_with("@@");
    if (is_in_hunk && !line.empty()) {
      line = line.front() + (is_source ? masked_literals(line.substr(1), redactor)
                                       : masked_setting(line.substr(1), redactor));
    }
  }
  return join(lines, "\n");
}

GitState git_state(const std::vector<os::Path>& folders, const Secrets& secrets) {
  constexpr std::size_t most_diff_bytes = 1U << 20U;
  const double deadline = os::steady_seconds() + git_seconds;
  for (const os::Path& folder : folders) {
    const auto ask = [&](std::vector<std::string> words) {
      words.insert(words.begin(), {"git", "--no-optional-locks", "-C", folder});
      return os::output_of(words, (deadline - os::steady_seconds()) / 2);
    };
    const std::vector<std::string> head = split(
        ask({"rev-parse", "--show-toplevel", "HEAD", "--abbrev-ref", "HEAD"}).value_or(""), '\n');
    if (head.size() < 3) {
      continue;
    }
    std::string remote(trim(ask({"ls-remote", "--get-url"}).value_or("")));
    // Over HTTP, the user's name may be a token.
    if (const std::string user(credentials_in_url(remote));
        remote.starts_with("http") && !user.empty()) {
      replace_all(remote, user + "@", "");
    }
    const auto changes = ask({"status", "--porcelain", "--untracked-files=no"});
    GitState state{Value::table({{"git_commit", head[1]},
                                 {"git_dirty", changes ? Value(!changes->empty()) : Value()},
                                 {"git_branch", head[2] == "HEAD" ? "" : head[2]},
                                 {"git_remote", config::masked(remote)},
                                 {"git_root", head[0]}})};
    // A masked line of context would keep the patch from applying, so it is tried without any.
    for (const char* context : {"--unified=3", "--unified=0"}) {
      const std::string diff =
          changes && changes->empty()
              ? ""
              : ask({"diff-index", "--patch", "--binary", context, "HEAD"}).value_or("");
      const bool is_usable = diff.size() <= most_diff_bytes && escape_invalid_utf8(diff) == diff;
      state.diff = is_usable ? masked_diff(diff, secrets) : "";
      if (!is_usable || state.diff == diff) {
        break;
      }
    }
    return state;
  }
  return {};
}

}  // namespace stoker::launch
