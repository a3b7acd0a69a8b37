#include "host/plugin/library.hpp"

#include <dlfcn.h>
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <boost/dll/shared_library.hpp>
#include <span>

#include "config/core_options.hpp"
#include "foundation/base/text.hpp"
#include "foundation/os/install.hpp"
#include "host/plugin/interpreter.hpp"
#include "ipc/kept_code.hpp"

namespace stoker::plugin {
namespace {

using Entry = decltype(stoker_plugin_entry);

struct Kind {
  stoker_kind number;
  std::string_view name;
  config::KeyPath example_table;  // a table with every key that the core reserves for this kind
};

const std::array<Kind, 5>& known_kinds() {
  static const std::array<Kind, 5> kinds{{
      {STOKER_KIND_DATASET, "dataset", {"data", "valid"}},
      {STOKER_KIND_TRANSFORM, "transform", {"data", "valid", "transforms", "any"}},
      {STOKER_KIND_MODEL, "model", {"model"}},
      {STOKER_KIND_HOOK, "hook", {"hooks", "any"}},
      {STOKER_KIND_TRACKER, "tracker", {"trackers", "any"}},
  }};
  return kinds;
}

std::string text_or_empty(const char* text) { return text != nullptr ? text : ""; }

const void* base_of_library_at(const void* address) {
  Dl_info found{};
  return ::dladdr(address, &found) != 0 ? found.dli_fbase : nullptr;
}

// A plugin that exports fork or signal functions would work or not, depending on the load order.
void refuse_if_it_patches(const boost::dll::shared_library& library, const os::Path& path) {
  const void* base = base_of_library_at(::dlsym(library.native(), "stoker_plugin_entry"));
  std::vector<std::string> patched;
  for (const char* name :
       {"fork", "_Fork", "__fork", "vfork", "clone", "forkpty", "daemon", "__register_atfork",
        "sigaction", "__sigaction", "signal", "bsd_signal", "sysv_signal", "__sysv_signal",
        "sigset", "sigignore", "sigprocmask", "pthread_sigmask"}) {
    if (base_of_library_at(::dlsym(library.native(), name)) == base) {
      patched.emplace_back(name);
    }
  }
  if (!patched.empty()) {
    throw bad_input(fmt::format(
        "{} exports its own {}, and a plugin may not replace fork or signal handling; remove that, "
        "and use the hooks on_process_start, on_signal, on_stop_request and on_shutdown, and the "
        "host's `spawn` (stoker/abi/lifecycle.h)",
        path.string(), join(patched, " and ")));
  }
}

// The dynamic linker's words about libtorch are of little help, with their mangled names.
std::string with_cure(const std::string& reason) {
  const auto mentions_any = [&](std::initializer_list<const char*> parts) {
    return std::ranges::any_of(
        parts, [&](const char* part) { return reason.find(part) != std::string::npos; });
  };
  if (reason.starts_with("libtorch") || reason.starts_with("libc10")) {
    return "it needs libtorch, which is not where it was when the plugin was built; build the "
           "plugin "
           "again, or add libtorch's lib folder to LD_LIBRARY_PATH";
  }
  if (mentions_any({"undefined symbol"}) &&
      mentions_any({"N3c10", "NK3c10", "N2at", "NK2at", "N5torch", "NK5torch"})) {
    return "it was built with another libtorch than the one that it finds now; build it again";
  }
  return reason + "; rebuild it, or install what it needs";
}

Entry* entry_of(const os::Path& path) {
  // Libraries are never unloaded, since a plugin's threads and exit handlers may outlive any owner.
  static auto& loaded = *new std::vector<boost::dll::shared_library>();
  std::error_code ignored;
  const bool is_shipped =
      std::filesystem::equivalent(path.parent_path(), os::installed_path("plugins"), ignored);
  const os::Path kept = is_shipped ? path : ipc::KeptCode::of_this_process().library(path);
  try {
    loaded.emplace_back(kept, boost::dll::load_mode::rtld_now | boost::dll::load_mode::rtld_local);
  } catch (const std::system_error& error) {
    std::string reason = error.what();
    constexpr std::string_view marker = "dlerror system message: ";
    if (const std::size_t start = reason.find(marker); start != std::string::npos) {
      reason = reason.substr(start + marker.size(), reason.rfind(')') - start - marker.size());
    }
    throw bad_input(fmt::format("cannot load {}: {}", path.string(), with_cure(reason)));
  }
  if (!loaded.back().has("stoker_plugin_entry")) {
    throw bad_input(fmt::format(
        "{} is not a Stoker plugin: it does not export stoker_plugin_entry; "
        "use STOKER_DATASET, STOKER_TRANSFORM, STOKER_MODEL, STOKER_HOOK or STOKER_TRACKER in it",
        path.string()));
  }
  refuse_if_it_patches(loaded.back(), path);
  return &loaded.back().get<Entry>("stoker_plugin_entry");
}

stoker_plugin checked(const stoker_plugin* offered, const os::Path& path) {
  const stoker_plugin plugin = at_our_size(offered);
  if (plugin.abi_version != STOKER_ABI_VERSION) {
    throw bad_input(
        fmt::format("{} was built for plugin ABI {}, but this Stoker has ABI {}; rebuild it with "
                    "this Stoker's headers",
                    path.string(), plugin.abi_version, int{STOKER_ABI_VERSION}));
  }
  if (plugin.name == nullptr ||
      (!is_interpreted(plugin) && (plugin.create == nullptr || plugin.api == nullptr))) {
    throw bad_input(fmt::format(
        "{} leaves out the name, create or api of its stoker_plugin; fill them in", path.string()));
  }
  if (path.stem() != plugin.name && path.stem() != fmt::format("lib{}", plugin.name)) {
    throw bad_input(
        fmt::format("{0} calls itself '{1}'; rename it to {1}.so", path.string(), plugin.name));
  }
  return plugin;
}

config::Option option_of(const stoker_option& raw) {
  config::Option option{.name = text_or_empty(raw.name),
                        .type = static_cast<config::OptionType>(raw.type),
                        .help = text_or_empty(raw.help),
                        .required = (raw.flags & STOKER_OPTION_IS_REQUIRED) != 0,
                        .list = (raw.flags & STOKER_OPTION_IS_LIST) != 0,
                        .table = (raw.flags & STOKER_OPTION_IS_TABLE) != 0,
                        .secret = (raw.flags & STOKER_OPTION_IS_SECRET) != 0,
                        .resumable = (raw.flags & STOKER_OPTION_IS_RESUMABLE) != 0};
  if (raw.default_value != nullptr) {
    option.fallback = raw.default_value;
  }
  if (raw.minimum != nullptr) {
    option.minimum = *raw.minimum;
  }
  if (raw.maximum != nullptr) {
    option.maximum = *raw.maximum;
  }
  for (const char* const* word = raw.words; word != nullptr && *word != nullptr; ++word) {
    option.words.emplace_back(*word);
  }
  return option;
}

config::Options options_of(const stoker_plugin& plugin, const Kind& kind, const os::Path& path) {
  const config::Section reserved = config::section_at(kind.example_table);
  config::Options options;
  for (const stoker_option* declared : std::span(plugin.options, plugin.option_count)) {
    const stoker_option raw = at_our_size(declared);
    config::Option option = option_of(raw);
    const auto refuse = [&](std::string_view why) {
      return bad_input(
          fmt::format("{} declares the option '{}', {}", path.string(), option.name, why));
    };
    if (raw.type < STOKER_OPTION_BOOLEAN || raw.type > STOKER_OPTION_CODE ||
        raw.flags >= 2 * STOKER_OPTION_IS_RESUMABLE) {
      throw refuse("whose type or flags this Stoker doesn't know; use a newer Stoker");
    }
    if (!is_plain_name(option.name) || option.name == config::reserved_key ||
        find_option(reserved.options, option.name) != nullptr ||
        std::ranges::count(reserved.tables, option.name) > 0 ||
        find_option(options, option.name) != nullptr) {
      throw refuse(
          "whose name is taken, by the core or by another option, or is no bare key; rename it");
    }
    options.push_back(std::move(option));
  }
  return options;
}

}  // namespace

stoker_plugin load(const os::Path& library, const std::string& kind) {
  for (const Kind& known : known_kinds()) {
    if (const stoker_plugin* offered =
            known.name == kind ? entry_of(library)(known.number) : nullptr) {
      const stoker_plugin plugin = checked(offered, library);
      return is_interpreted(plugin) ? with_functions(plugin, known.number) : plugin;
    }
  }
  throw bad_input(fmt::format("{} no longer holds a {}; it changed while the run was using it",
                              library.string(), kind));
}

std::vector<config::PluginInfo> describe_library(const os::Path& library) {
  Entry* entry = entry_of(library);
  std::vector<config::PluginInfo> described;
  for (const Kind& kind : known_kinds()) {
    if (const stoker_plugin* offered = entry(kind.number)) {
      const stoker_plugin plugin = checked(offered, library);
      described.push_back({.kind = std::string(kind.name),
                           .name = plugin.name,
                           .library = library.string(),
                           .version = text_or_empty(plugin.version),
                           .help = text_or_empty(plugin.help),
                           .options = options_of(plugin, kind, library),
                           .needs_python = is_interpreted(plugin)});
    }
  }
  if (described.empty()) {
    throw bad_input(fmt::format(
        "{} holds no kind of plugin that this Stoker knows; use a newer Stoker", library.string()));
  }
  return described;
}

}  // namespace stoker::plugin
