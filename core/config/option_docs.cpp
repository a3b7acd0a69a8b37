#include "config/option_docs.hpp"

#include <fmt/core.h>

#include "config/core_options.hpp"
#include "config/toml_reader.hpp"
#include "config/toml_writer.hpp"
#include "foundation/base/text.hpp"

namespace stoker::config {
namespace {

// Returns the default as it would be written in a file.
std::string default_text(const config::Option& option) {
  return option.fallback ? config::toml_value(config::read_typed(*option.fallback, {}).value())
                         : "";
}

std::string markdown_cell(const std::string& text) {
  return join(split(join(split(text, '|'), "\\|"), '\n'), " ");
}

std::string markdown_table(const config::Options& options) {
  std::string text = "| Key | Value | Default | Resume | Meaning |\n|---|---|---|---|---|\n";
  for (const config::Option& option : options) {
    const std::string fallback = option.fallback ? "`" + default_text(option) + "`" : "";
    text += fmt::format("| `{}` | {} | {} | {} | {} |\n", option.name,
                        markdown_cell(option.description()),
                        option.required ? "required" : markdown_cell(fallback),
                        option.resumable ? "free" : "fixed", markdown_cell(option.help));
  }
  return text;
}

}  // namespace

std::string plugin_text(const config::PluginInfo& plugin) {
  std::string text = fmt::format("{} ({}{}): {}\n{}\n", plugin.name, plugin.kind,
                                 plugin.version.empty() ? "" : ", version " + plugin.version,
                                 plugin.help, plugin.library);
  for (const config::Option& option : plugin.options) {
    text += fmt::format("\n  {}{}\n    {}\n    Takes {}{}{}{}.\n", option.name,
                        option.fallback ? " = " + default_text(option) : "", option.help,
                        option.description(), option.required ? "; required" : "",
                        option.secret ? "; secret" : "",
                        option.resumable ? "; a resume may change it" : "");
  }
  return text;
}

std::string reference_markdown(const std::vector<config::PluginInfo>& plugins) {
  std::string text =
      "# Config reference\n\n"
      "This page is the output of `stoker plugins --markdown`. [Configs](config.md) explains the "
      "syntax.\n"
      "A resume may change a key that is *free*, and is refused if a *fixed* one differs from the "
      "checkpoint's.\n\n"
      "## The core\n";
  const std::vector<config::KeyPath> tables{{},
                                            {"data"},
                                            {"data", "train"},
                                            {"data", "NAME"},
                                            {"data", "NAME", "transforms", "NAME"},
                                            {"model"},
                                            {"train"},
                                            {"checkpoint"},
                                            {"checkpoint", "best"},
                                            {"script"},
                                            {"runtime"},
                                            {"hooks", "NAME"},
                                            {"trackers", "NAME"},
                                            {"python"},
                                            {"slurm"},
                                            {"sweep"}};
  for (const config::KeyPath& path : tables) {
    text += fmt::format("\n### {}\n\n{}",
                        path.empty() ? "Top level" : "`[" + config::dotted(path) + "]`",
                        markdown_table(config::section_at(path).options));
  }
  text += "\n## Plugins\n";
  for (const config::PluginInfo& plugin : plugins) {
    text += fmt::format("\n### `{}` ({})\n\n{}\n\n{}", plugin.name, plugin.kind, plugin.help,
                        markdown_table(plugin.options));
  }
  return text;
}

}  // namespace stoker::config
