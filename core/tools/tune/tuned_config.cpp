#include "tools/tune/tuned_config.hpp"

#include <fmt/core.h>

#include "config/document.hpp"
#include "config/redaction.hpp"
#include "config/toml_writer.hpp"
#include "foundation/base/text.hpp"
#include "launch/preflight/hardware.hpp"

namespace stoker::tune {
namespace {

// A checked value has absolute paths, which mean the same in any file, and no secrets.
std::string lines_for(const config::Node& node, const config::KeyPath& path,
                      const config::Config& checked, config::Redactor& redactor) {
  const std::string key = config::toml_key(path);
  const config::Setting* setting = checked.find(config::dotted(path));
  if (setting != nullptr && (setting->option.secret || !setting->credentials().empty())) {
    return fmt::format("# {} holds a secret, and is left out: give it again as an override\n", key);
  }
  if (setting != nullptr && !setting->value.is_null()) {
    return fmt::format("{} = {}\n", key, config::toml_value(redactor.stored(*setting), false));
  }
  if (!path.empty() && (!node.is_table() || node.children.empty())) {
    return fmt::format("{} = {}\n", key,
                       config::toml_value(redactor.masked(node.value(), path.back()), false));
  }
  std::string lines;
  for (const config::Node& child : node.children) {
    lines += lines_for(child, config::appended(path, child.key), checked, redactor);
  }
  return lines;
}

}  // namespace

std::string tuned_config(const os::Path& base, const os::Path& out,
                         const std::vector<std::string>& overrides, const config::Config& checked) {
  const os::Path folder = std::filesystem::absolute(out).parent_path();
  const os::Path parent = std::filesystem::absolute(base).parent_path();
  const os::Path extended =
      os::exists(base)
          ? (std::filesystem::relative(parent, folder) / base.filename()).lexically_normal()
          : base;
  config::Node given;
  config::apply_overrides(given, overrides, 1);
  config::Redactor redactor(checked.settings());
  return fmt::format(
      "# `stoker tune` has measured these settings on the {}, with {}.\nextends = {}\n{}",
      checked.value("runtime.device") == Value("cuda") ? "GPU" : "CPU",
      counted(launch::usable_cpus(), "core"), config::toml_value(extended.string()),
      lines_for(given, {}, checked, redactor));
}

}  // namespace stoker::tune
