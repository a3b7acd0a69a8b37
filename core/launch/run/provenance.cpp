#include "launch/run/provenance.hpp"

#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>
#include <ranges>

#include "config/redaction.hpp"
#include "config/toml_reader.hpp"
#include "config/toml_writer.hpp"
#include "foundation/base/text.hpp"
#include "foundation/base/version.hpp"
#include "foundation/os/clock.hpp"
#include "foundation/os/network.hpp"

namespace stoker::launch {
namespace {

// A declared secret is left out with the whole override that holds it, whatever its length.
bool sets_declared_secret(const config::KeyPath& path, const config::Config& config) {
  return std::ranges::any_of(config.settings(), [&](const config::Setting& setting) {
    const config::KeyPath own = config::appended(setting.table, setting.option.name);
    const auto [in_word, in_own] = std::ranges::mismatch(path, own);
    return (in_word == path.end() || in_own == own.end()) && !setting.value.is_null() &&
           (setting.option.secret || !setting.credentials().empty());
  });
}

std::string without_secrets(const std::string& word, const config::Config& config,
                            const config::Redactor& redactor) {
  const std::size_t equals = word.find('=');
  const auto path =
      equals == std::string::npos ? std::nullopt : config::read_key(word.substr(0, equals));
  if (!path) {
    return redactor.masked(word, "").text();
  }
  const std::string start = word.substr(0, equals + 1);
  if (sets_declared_secret(*path, config)) {
    return start + "***";
  }
  // The value is wrapped in its tables, since their keys may also mark it as a secret.
  Value given = config::read_typed(word.substr(equals + 1), {}).value();
  for (const std::string& key : std::views::reverse(*path)) {
    given = Value::table({{key, given}});
  }
  const Value masked = redactor.masked(given, "");
  const Value* inner = &masked;
  for (std::size_t level = 0; level < path->size(); ++level) {
    inner = &inner->entries().front().value;
  }
  return masked == given ? word : start + inner->text_or(config::toml_value(*inner, false));
}

Value machine() {
  utsname system{};
  ::uname(&system);
  const std::string processors = os::try_read_file("/proc/cpuinfo").value_or("");
  const std::string_view processor = text_after(processors, "model name");
  return Value::table({{"system", join({system.sysname, system.release, system.machine}, " ")},
                       {"processor", trim(processor.substr(processor.find(':') + 1))},
                       {"cores", ::sysconf(_SC_NPROCESSORS_ONLN)},
                       {"memory_bytes", ::sysconf(_SC_PHYS_PAGES) * ::sysconf(_SC_PAGESIZE)}});
}

Value versions_of(const Prepared& prepared) {
  Value versions = Value::table({{"stoker", version()}, {"plugins", prepared.plugins}});
  for (const auto& [kind, named] : prepared.libraries.entries()) {
    versions.set(kind, named);
  }
  if (prepared.settings.runtime.device == "cuda") {
    const Value& survey = prepared.survey;
    versions.set("gpu", Value::table({{"card", survey["cards"].items().front()["name"]},
                                      {"driver", survey["driver"]}}));
  }
  return versions;
}

}  // namespace

void add_provenance(Value& summary, const Value& before, const Prepared& prepared, const Value& git,
                    const std::vector<std::string>& words, const Secrets& secrets) {
  Value command = Value::table({{"time", os::unix_seconds()},
                                {"directory", std::filesystem::current_path().string()},
                                {"words", Value::list_of(std::array{"stoker"})}});
  for (const char* key : {"git_commit", "git_dirty", "git_branch", "git_remote", "git_root"}) {
    command.set(key, git[key]);
  }
  const config::Redactor redactor(prepared.config.settings());
  // A script's option may name the word after it as a secret.
  const Value masked = redactor.masked(Value::list_of(words), "");
  for (const Value& word : masked.items()) {
    const std::string& typed = words[command["words"].items().size() - 1];
    const bool is_option_value = word != Value(typed) && typed.find('=') == std::string::npos;
    std::string shown =
        is_option_value ? word.text() : without_secrets(typed, prepared.config, redactor);
    secrets.hide_in(shown);
    command.slot("words").push(shown);
  }

  summary.set("versions", versions_of(prepared));
  summary.set("host", os::host_name());
  summary.set("machine", machine());
  for (const char* key : {"git_commit", "git_dirty"}) {
    summary.set(key, before.has(key) ? before[key] : git[key]);
  }
  summary.set("commands", Value::list_of(before["commands"].items()));
  summary.slot("commands").push(command);
  summary.set("data", prepared.job.identity.data);
  summary.set("settings", prepared.config.shown_values());
}

}  // namespace stoker::launch
