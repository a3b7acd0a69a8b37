// `stoker schema` prints the option declarations as a JSON Schema, draft 7. The schema requires no
// key, since a config may extend another config, or be extended.

#include "cli/commands/commands.hpp"
#include "config/core_options.hpp"
#include "config/toml_reader.hpp"
#include "config/transform_list.hpp"
#include "foundation/base/json.hpp"
#include "foundation/printing/output.hpp"
#include "launch/preflight/catalogue.hpp"

namespace stoker::cli {
namespace {

using config::OptionType;

Value list_with(std::initializer_list<Value> items) { return Value::list_of(items); }
Value of_type(const Value& type) { return Value::table({{"type", type}}); }
Value defined(const std::string& name) { return Value::table({{"$ref", "#/definitions/" + name}}); }

Value item_schema(const config::Option& option) {
  switch (option.type) {
    case OptionType::boolean: return of_type("boolean");
    case OptionType::integer:
    case OptionType::real: {
      Value number = of_type(option.type == OptionType::real ? "number" : "integer");
      if (option.minimum) {
        number.set("minimum", *option.minimum);
      }
      if (option.maximum) {
        number.set("maximum", *option.maximum);
      }
      return number;
    }
    case OptionType::duration:
      return Value::table(
          {{"type", list_with({"string", "integer"})}, {"minimum", 0}, {"maximum", 0}});
    case OptionType::size:
      return Value::table({{"type", list_with({"string", "integer"})}, {"minimum", 0}});
    case OptionType::any:
    case OptionType::code: return Value::table();
    default: return of_type("string");
  }
}

Value alternatives_for_item(const config::Option& option) {
  Value alternatives = Value::list();
  if (!option.words.empty()) {
    alternatives.push(Value::table({{"enum", Value::list_of(option.words)}}));
  }
  if (option.words.empty() || option.type != OptionType::text) {
    alternatives.push(item_schema(option));
  }
  alternatives.push(defined("reference"));
  return alternatives;
}

Value option_schema(const config::Option& option) {
  // One item may stand for a list.
  Value alternatives =
      option.table ? list_with({defined("reference")}) : alternatives_for_item(option);
  if (option.list || option.table) {
    Value whole = of_type(option.list ? "array" : "object");
    whole.set(option.list ? "items" : "additionalProperties",
              Value::table({{"anyOf", alternatives_for_item(option.of_items())}}));
    alternatives.push(whole);
  }
  Value schema =
      Value::table({{"description", option.help + " Takes " + option.description() + "."},
                    {"anyOf", alternatives}});
  if (option.fallback) {
    schema.set("default", option.takes_text() && !option.list && !option.table
                              ? Value(*option.fallback)
                              : config::read_typed(*option.fallback, {}).value());
  }
  return schema;
}

Value properties_of(const config::Options& options) {
  Value properties = Value::table();
  for (const config::Option& option : options) {
    properties.set(option.name, option_schema(option));
  }
  return properties;
}

class SchemaWriter {
 public:
  explicit SchemaWriter(std::vector<config::PluginInfo> plugins) : plugins_(std::move(plugins)) {}

  Value run() {
    Value schema = Value::table(
        {{"$schema", "http://json-schema.org/draft-07/schema#"}, {"title", "A Stoker config"}});
    const Value root = table_schema({});
    for (const auto& [key, value] : root.entries()) {
      schema.set(key, value);
    }
    Value& properties = schema.slot("properties");
    properties.set("extends", option_schema({.name = "extends",
                                             .type = OptionType::path,
                                             .help = "Configs that this one changes.",
                                             .list = true}));
    properties.set("vars", Value::table({{"description", "Values that others refer to."},
                                         {"type", "object"}}));
    definitions_.set("reference", Value::table({{"type", "string"}, {"pattern", R"(\$\{)"}}));
    schema.set("definitions", definitions_);
    return schema;
  }

 private:
  // Returns the schema for a table that uses this plugin.
  Value plugin_rule(const config::PluginInfo& plugin, const config::Section& section) {
    const std::string name = plugin.kind + "." + plugin.name;
    definitions_.set(name, Value::table({{"description", plugin.help},
                                         {"properties", properties_of(plugin.options)}}));
    Value keys = Value::list_of(section.tables);
    for (const config::Options& options : {section.options, plugin.options}) {
      for (const config::Option& option : options) {
        keys.push(option.name);
      }
    }
    return Value::table(
        {{"allOf", list_with({defined(name)})}, {"propertyNames", Value::table({{"enum", keys}})}});
  }

  void add_plugin_rules(Value& schema, const config::Section& section) {
    for (const config::PluginInfo& plugin : plugins_) {
      if (plugin.kind == section.plugin_kind) {
        const Value is_named = Value::table({{"plugin", Value::table({{"const", plugin.name}})}});
        schema.slot("allOf").push(Value::table(
            {{"if", Value::table({{"properties", is_named}, {"required", list_with({"plugin"})}})},
             {"then", plugin_rule(plugin, section)}}));
        schema.slot("properties").slot("plugin").slot("examples").push(plugin.name);
      }
    }
  }

  void add_named_tables(Value& schema, const config::KeyPath& path) {
    const config::KeyPath inner = config::appended(path, "NAME");
    const config::Section section = config::section_at(inner);
    const std::string& kind = section.plugin_kind;
    if (!definitions_.has(kind)) {
      definitions_.set(kind, table_schema(inner));
    }
    schema.set("additionalProperties", defined(kind));
    // A named table's plugin defaults to the table's name.
    for (const config::PluginInfo& plugin : plugins_) {
      if (plugin.kind == kind && kind != "dataset") {
        schema.slot("properties")
            .set(plugin.name,
                 Value::table({{"description", plugin.help},
                               {"allOf", list_with({defined(kind)})},
                               {"if", Value::table({{"required", list_with({"plugin"})}})},
                               {"else", plugin_rule(plugin, section)}}));
      }
    }
  }

  Value table_schema(const config::KeyPath& path) {
    const config::Section section = config::section_at(path);
    Value types = section.removable ? list_with({"object", "boolean"}) : list_with({"object"});
    Value schema = Value::table({{"properties", properties_of(section.options)}});
    for (const std::string& name : section.tables) {
      schema.slot("properties").set(name, table_schema(config::appended(path, name)));
    }
    if (section.has_named_tables) {
      add_named_tables(schema, path);
    } else if (section.plugin_kind.empty()) {
      schema.set("additionalProperties", false);
    } else {
      add_plugin_rules(schema, section);
    }
    if (config::is_transform_list(path)) {
      types.push("array");
      types.push("string");
      schema.set("items", Value::table({{"if", of_type("object")},
                                        {"then", defined("transform")},
                                        {"else", of_type("string")}}));
    }
    schema.set("type", types);
    if (section.removable) {
      schema.set("not", Value::table({{"const", true}}));
    }
    return schema;
  }

  std::vector<config::PluginInfo> plugins_;
  Value definitions_ = Value::table();
};

}  // namespace

int schema_command(const Arguments& arguments, supervisor::Context& context) {
  launch::ProbeSession session(context);
  print(to_json(SchemaWriter(launch::describe_all(arguments.plugin_path, session)).run(),
                JsonStyle::indented) +
        "\n");
  return 0;
}

}  // namespace stoker::cli
