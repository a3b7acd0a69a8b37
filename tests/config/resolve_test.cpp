#include "config/resolve.hpp"

#include <rapidcheck.h>

#include "config/document.hpp"
#include "config/toml_writer.hpp"
#include "foundation/base/text.hpp"
#include "support/catch.hpp"
#include "support/scratch.hpp"

using namespace stoker;

namespace {

// A folder with base.toml, in which every plugin has the options `own_NAME`, `free` and `text`.
struct ConfigFolder : support::Scratch {
  ConfigFolder() {
    write("base.toml", R"(
      [data.train]
      plugin = "a"
      [data.valid]
      plugin = "a"
      limit = 5
      own_a = 2
      [model]
      plugin = "m"
      [train]
      epochs = 2
    )");
  }

  config::Config resolve(const std::string& text,
                         const std::vector<std::string>& overrides = {}) const {
    return resolve_file(write("top.toml", "extends = 'base.toml'\n" + text), overrides);
  }

  static config::Config resolve_file(const os::Path& file,
                                     const std::vector<std::string>& overrides = {}) {
    return config::resolve(config::load_document(file, overrides), config::Purpose::training,
                           [](auto& plugins, const auto& /*path*/) {
                             for (config::PluginInfo& plugin : plugins) {
                               plugin.options = {
                                   {.name = "own_" + plugin.name,
                                    .type = config::OptionType::integer,
                                    .fallback = "1"},
                                   {.name = "free", .type = config::OptionType::any},
                                   {.name = "text", .type = config::OptionType::text}};
                             }
                           });
  }
};

}  // namespace

TEST_CASE("later layers win, key by key") {
  const ConfigFolder folder;
  folder.write("more.toml", "seed = 2\ndata.batch_size = 2");
  const auto file = folder.write("both.toml", "extends = ['base.toml', 'more.toml']\nseed = 3");
  const config::Config config =
      ConfigFolder::resolve_file(file, {"train.steps=9", "model.own_m=4", "model.own_m=5"});
  CHECK(config.value("name") == Value("both"));
  CHECK(config.value("seed") == Value(3));
  CHECK(config.value("data.batch_size") == Value(2));
  CHECK(config.value("model.own_m") == Value(5));
  CHECK(config.value("train.steps") == Value(9));
  CHECK(config.value("train.epochs").is_null());
}

TEST_CASE("another plugin drops the inherited options, but not the core's keys") {
  const ConfigFolder folder;
  const config::Config config = folder.resolve("", {"data.valid.own_b=7", "data.valid.plugin=b"});
  CHECK(config.values()["data"]["valid"] ==
        Value::table({{"plugin", "b"}, {"every", "1 epoch"}, {"limit", 5}, {"own_b", 7}}));
  CHECK_FALSE(folder.resolve("data.valid = false").values()["data"].has("valid"));
}

TEST_CASE("hooks keep the order in which they were written") {
  const Value hooks =
      ConfigFolder().resolve("[hooks.z]\n[hooks.a]\n[hooks.k]", {"hooks.b={}"}).values()["hooks"];
  std::string order;
  for (const auto& hook : hooks.entries()) {
    order += hook.value["plugin"].text();
  }
  CHECK(order == "zakb");
}

TEST_CASE("references see overrides and defaults, and keep types") {
  const config::Config config = ConfigFolder().resolve(R"(
    name = "${model.text}-${data.batch_size}-${model.own_m}-$${x}-${STOKER_TEST_UNSET:-none}"
    seed = "${vars.n}"
    model.text = "${seed}"
    model.free = { all = "${vars.list}", far = inf }
    [vars]
    n = 1
    list = [1, "${vars.n}"]
  )",
                                                       {"vars.n=4"});
  CHECK(config.value("name") == Value("4-32-1-${x}-none"));
  CHECK(config.value("seed") == Value(4));
  CHECK(config.value("model.text") == Value("4"));
  CHECK(config::toml_value(config.value("model.free")) == "{ all = [1, 4], far = inf }");
}

TEST_CASE("circles and dead ends are named") {
  const ConfigFolder folder;
  CHECK_FAILS(folder.resolve("name = '${model.text}'\nmodel.text = 'x${name}'"), "go in a circle");
  CHECK_FAILS(folder.resolve("name = '${data.batchsize}'"), "did you mean ${data.batch_size}?");
  CHECK_FAILS(folder.resolve("name = 'a${data}'"), "is a table");
  CHECK_FAILS(folder.resolve("name = 'a${seed'"), "without its }");
  CHECK_FAILS(folder.resolve("", {"seed=1\nname='smuggled'"}), "seed must be an integer");
  folder.write("base.toml", "extends = 'top.toml'");
  CHECK_FAILS(folder.resolve(""), "goes in a circle");
  folder.write("base.toml", "extends = 'absent.toml'");
  CHECK_FAILS(folder.resolve(""), "base.toml:1: extends names");
}

TEST_CASE("a resolved config resolves to itself, whatever its strings hold") {
  const ConfigFolder folder;
  const auto letters =
      rc::gen::elementOf(std::string("$${}\\\"' #=.\n\t\x7F\x01"
                                     "a1"));
  CHECK(rc::check([&] {
    const auto text = *rc::gen::container<std::string>(letters);
    const Value free = Value::table({{text, *rc::gen::arbitrary<double>()}});
    const config::Config first = folder.resolve("model.text = " + config::toml_value(text) +
                                                "\nmodel.free = " + config::toml_value(free));
    RC_ASSERT(first.value("model.text").text() == text);
    RC_ASSERT((first.value("model.free") == free));
    RC_ASSERT((ConfigFolder::resolve_file(folder.write("again.toml", first.toml())).values() ==
               first.values()));
  }));
}
