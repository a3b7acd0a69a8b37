#include "config/outline.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "config/check_value.hpp"
#include "config/file_paths.hpp"
#include "config/limits.hpp"
#include "config/settings.hpp"
#include "config/transform_list.hpp"
#include "foundation/base/text.hpp"

namespace stoker::config {
namespace {

void set_text(Node& table, const std::string& key, const std::string& text) {
  table.children.push_back(Node::of(escape_references(text), table.origin));
  table.children.back().key = key;
}

// fsspec chains several URLs with "::".
bool has_password(std::string_view url) {
  const std::size_t next = url.find("::");
  return credentials_in_url(url, false).find(':') != std::string_view::npos ||
         (next != std::string_view::npos && has_password(url.substr(next + 2)));
}

// The mirror runs as a tracker, and so has a process, retries and `stoker sync`.
void add_mirror_tracker(Node& root, Problems& problems) {
  Node* given = root.find(mirror_name);
  Node mirror = given != nullptr ? *given : Node::of("", root.origin);
  Problems ignored;
  const std::optional<Node> url = References(root, ignored).expand(mirror);
  const Option as_text{.name = mirror_name, .type = OptionType::text, .help = ""};
  const std::string text =
      url ? check_value(*url, as_text, mirror_name, ignored).value_or(Value()).text_or("") : "";
  if (has_password(text)) {
    problems.add(mirror.origin.place,
                 "mirror has a password in its URL, which the run would store; give it as you do "
                 "to other programs, such as in AWS_SECRET_ACCESS_KEY or fsspec's config");
  }
  // A relative folder must not depend on where a later command is typed.
  if (!text.empty() && !text.starts_with('/') && text.find("://") == std::string::npos) {
    mirror =
        Node::of(escape_references(resolve_path(text, url->origin.base).string()), mirror.origin);
    mirror.key = mirror_name;
    *given = mirror;
  }
  if (Node* trackers = root.find("trackers"); text.empty()) {
    const Node* plugin = root.find(KeyPath{"trackers", mirror_name, "plugin"});
    if (plugin != nullptr && plugin->scalar == Value(mirror_plugin)) {
      trackers->remove(mirror_name);
    }
  } else if (trackers == nullptr || trackers->is_table()) {
    Node& table = root.child("trackers", mirror.origin).child(mirror_name, mirror.origin);
    table.remove("url");
    table.remove("plugin");
    set_text(table, "plugin", mirror_plugin);
    table.children.push_back(mirror);
    table.children.back().key = "url";
  }
}

bool is_replaced_by_script(const std::string& table) {
  return std::ranges::count(std::array{"data", "model", "train", "hooks"}, table) > 0;
}

class Outliner {
 public:
  Outliner(Node& root, References& references, Problems& problems)
      : root_(&root),
        references_(&references),
        problems_(&problems),
        early_references_(root, ignored_) {}

  Outline run() {
    visit(*root_, {});
    // Plugin names are read after the visit, which adds values that references may point to.
    for (Table& table : outline_.tables) {
      if (!table.section.plugin_kind.empty()) {
        table.plugin = early_value(table, "plugin").text_or("");
      }
    }
    outline_.plugin_path = early_value(outline_.tables.front(), "plugin_path").texts();
    return outline_;
  }

 private:
  void visit(Node& node, const KeyPath& path) {
    if (is_transform_list(path) && !read_transform_list(node, path)) {
      return;
    }
    if (!node.is_table()) {
      problems_->add(node.origin.place,
                     fmt::format("{0} must be a table, not {1}; write its keys under [{0}]",
                                 dotted(path), describe(node.type)));
      return;
    }
    const Section section = section_at(path);
    outline_.tables.push_back({path, section});
    require_within(limits::tables, outline_.tables.size(), node.origin.place);
    if ((section.plugin_kind == "hook" || section.plugin_kind == "tracker" ||
         section.plugin_kind == "transform") &&
        node.find("plugin") == nullptr) {
      set_text(node, "plugin", path.back());
    }
    for (const std::string& name : section.tables) {
      const KeyPath inner = appended(path, name);
      const Section fixed = section_at(inner);
      if (path.empty() && node.find("script") != nullptr && is_replaced_by_script(name)) {
        if (const Node* given = node.find(name)) {
          problems_->add(given->origin.place,
                         fmt::format("[{}] has no effect on a script, which runs its own loop; "
                                     "remove it, or pass its values in script.command",
                                     name));
        }
        continue;
      }
      if (node.find(name) != nullptr || (fixed.plugin_kind.empty() && !fixed.removable)) {
        visit(node.child(name, root_->origin), inner);
      }
    }
    for (Node& child : node.children) {
      if (section.has_named_tables && child.is_table() &&
          find_option(section.options, child.key) == nullptr &&
          std::count(section.tables.begin(), section.tables.end(), child.key) == 0) {
        visit_named(child, appended(path, child.key));
      }
    }
  }

  bool read_transform_list(Node& node, const KeyPath& path) {
    if (node.type == Value::Type::text) {
      node = references_->expand(node).value_or(Node{node.key, node.origin});
    }
    name_transforms(node);
    if (!node.is_table() || node.find("plugin") != nullptr) {
      problems_->add(
          node.origin.place,
          fmt::format(R"({} must be a list, as [{{ plugin = "resize", size = 224 }}, "flip"])",
                      dotted(path)));
      return false;
    }
    return true;
  }

  void visit_named(Node& node, const KeyPath& path) {
    // The name becomes part of metrics' and files' names.
    if (node.key.empty() ||
        node.key.find_first_of(std::string_view("/\0", 2)) != std::string::npos) {
      problems_->add(node.origin.place,
                     fmt::format("the name of [{}] must not be empty, or hold a '/'; rename it",
                                 dotted(path)));
    }
    if (node.key == reserved_key) {
      problems_->add(
          node.origin.place,
          fmt::format("the name of [{}] is kept for Stoker's own keys; rename it", dotted(path)));
    }
    visit(node, path);
  }

  // Reads a value before the full check. Problems are ignored here, since that check reports them.
  Value early_value(const Table& table, const std::string& key) {
    const Option& option = *find_option(table.section.options, key);
    const Node* node = root_->find(appended(table.path, key));
    const std::optional<Node> expanded =
        node != nullptr ? early_references_.expand(*node) : std::nullopt;
    return expanded ? check_value(*expanded, option, key, ignored_).value_or(Value()) : Value();
  }

  Node* root_;
  References* references_;
  Problems* problems_;
  Problems ignored_;
  References early_references_;
  Outline outline_;
};

}  // namespace

Outline outline(Node& root, Purpose purpose, References& references, Problems& problems) {
  if (root.find("name") == nullptr) {
    set_text(root, "name", escape_invalid_utf8(os::Path(root.origin.place).stem().string()));
  }
  add_mirror_tracker(root, problems);
  Outline found = Outliner(root, references, problems).run();
  const char* kept = purpose == Purpose::data_only    ? "data"
                     : purpose == Purpose::sweep_only ? "sweep"
                                                      : "trackers";
  std::erase_if(found.tables, [&](const Table& table) {
    const std::string top = table.path.empty() ? kept : table.path.front();
    return purpose == Purpose::training ? top == "sweep"
                                        : top != kept && top != "runtime" && top != "python";
  });
  return found;
}

}  // namespace stoker::config
