#include <rapidcheck.h>

#include "clearml/hocon.hpp"
#include "clearml/names.hpp"
#include "support/catch.hpp"

TEST_CASE("clearml.conf is read in each of the ways in which it may be written") {
  for (const char* text :
       {"api {\n  # a comment\n  api_server: https://a.b:8008 // another\n  credentials "
        "{\"access_key\": \"K#1\", \"secret_key\": \"S\"}\n}\n",
        "api.api_server = "
        "\"https://a.b:8008\"\r\napi.credentials.access_key=\"K#1\"\r\napi.credentials { "
        "secret_key = S }",
        "{ \"api\": { \"api_server\": \"https://a.b:8008\", \"credentials\": {\"access_key\": "
        "\"K#1\", \"secret_key\": \"S\"} } }",
        "sdk { list: [ {a: \"]\"}, [1, 2] # ]\n ]\n empty: \n }\nkey = \"\"\"K#1\"\"\"\napi\n{\n "
        "api_server: old\n api_server: https://a.b:8008\n"
        " credentials: { access_key: ${key}\n secret_key: S\n secret_key: ${?NO_SUCH_VARIABLE} } "
        "}"}) {
    INFO(text);
    auto values = clearml::read_hocon(text);
    CHECK(values["api.api_server"] == "https://a.b:8008");
    CHECK(values["api.credentials.access_key"] == "K#1");
    CHECK(values["api.credentials.secret_key"] == "S");
  }
}

TEST_CASE("reading any text as HOCON comes to an end") {
  const auto pieces = rc::gen::elementOf(std::vector<std::string>{
      "{", "}", "[", "]", "\"", "\\", "${", ":", "=", ",", "\n", "#", "//", "a", " "});
  CHECK(rc::check([&] {
    std::string text;
    for (const std::string& piece : *rc::gen::container<std::vector<std::string>>(pieces)) {
      text += piece;
    }
    RC_ASSERT(clearml::read_hocon(text).size() <= text.size());
  }));
}

TEST_CASE("two metrics never share a ClearML event's id") {
  const auto id_of = [](const char* name) {
    const clearml::Series series = clearml::series_of(name);
    return series.metric + "-" + series.variant;
  };
  CHECK(id_of("c/a-b") != id_of("b-c/a"));
  CHECK(id_of("valid/loss") == "loss-valid");
}
