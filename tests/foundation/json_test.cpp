#include "foundation/base/json.hpp"

#include <rapidcheck.h>

#include <bit>
#include <cmath>

#include "foundation/base/packing.hpp"
#include "foundation/base/text.hpp"
#include "support/catch.hpp"

using namespace stoker;

TEST_CASE("every double survives JSON") {
  CHECK(rc::check([] {
    const auto number = std::bit_cast<double>(
        *rc::gen::resize(rc::kNominalSize, rc::gen::arbitrary<std::uint64_t>()));
    const double read = parse_json(to_json(number)).value().real();
    RC_ASSERT(read == number || (std::isnan(read) && std::isnan(number)));
  }));
  CHECK(to_json(Value::list_of(std::vector<double>{NAN, INFINITY, -INFINITY})) ==
        R"(["NaN","Infinity","-Infinity"])");
}

TEST_CASE("packing keeps types, order, bytes and infinities") {
  const Value value = Value::table({{"z", 1.0},
                                    {"a", -1},
                                    {"bytes", "\xFF"},
                                    {"far", HUGE_VAL},
                                    {"none", Value()},
                                    {"empty", Value::list()}});
  const Value read = unpack<Value>(pack(value)).value();
  CHECK(read == value);
  CHECK(read.entries().front().key == "z");
  const std::string packed = pack(value);
  for (std::size_t length = 0; length < packed.size(); ++length) {
    REQUIRE_FALSE(unpack<Value>(packed.substr(0, length)));
  }
  CHECK_FALSE(unpack<Value>(packed + '\0'));
}

TEST_CASE("the library reads any text and any nesting as it was written") {
  CHECK(rc::check([](const std::string& bytes, std::int64_t number) {
    const auto holding = [&](const std::string& text) {
      const Value inner = Value::table({{text, Value::list()}});
      return Value::list_of(std::vector<Value>{text, number, 2.0, inner, Value::table(), {}, true});
    };
    for (const JsonStyle style : {JsonStyle::line, JsonStyle::indented}) {
      RC_ASSERT(parse_json(to_json(holding(bytes), style)) == holding(escape_invalid_utf8(bytes)));
    }
  }));
}

TEST_CASE("no flipped bit in sealed JSON is misread") {
  const Value value = Value::table({{"step", 12}, {"inner", Value::table({{"checksum", "x"}})}});
  for (const JsonStyle style : {JsonStyle::line, JsonStyle::indented}) {
    const std::string sealed = to_sealed_json(value, style);
    const Value whole = parse_sealed_json(sealed).value();
    CHECK(whole["step"] == Value(12));
    for (std::size_t bit = 0; bit < 8 * sealed.size(); ++bit) {
      std::string damaged = sealed;
      damaged[bit / 8] = static_cast<char>(damaged[bit / 8] ^ (1 << (bit % 8)));
      REQUIRE(parse_sealed_json(damaged).value_or(whole) == whole);
    }
  }
}

TEST_CASE("a key that only one release writes is no disagreement, at any depth") {
  const auto json = [](std::string_view text) { return stoker::parse_json(text).value(); };
  const stoker::Value stored = json(R"({"fields": [{"name": "x", "old": 1}], "samples": null})");
  CHECK(agrees(stored, json(R"({"fields": [{"name": "x", "new": 2}], "more": 3})")));
  for (const char* other : {R"({"fields": [{"name": "y"}]})", R"({"fields": []})",
                            R"({"fields": [{"name": "x"}, {}]})", R"({"samples": {}})"}) {
    CHECK(!agrees(stored, json(other)));
  }
}
