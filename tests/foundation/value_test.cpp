#include "foundation/base/value.hpp"

#include "foundation/base/json.hpp"
#include "support/catch.hpp"

using namespace stoker;

TEST_CASE("a table of any size finds its keys, and keeps their order") {
  Value table;
  for (int number = 0; number < 300; ++number) {
    table.set(std::to_string(number), number);
    table.set(std::to_string(number / 2), number / 2);
    REQUIRE(table.entries().size() == static_cast<std::size_t>(number) + 1);
    REQUIRE(table.entries().back().value == Value(number));
    REQUIRE(!table.has("absent"));
  }
  const Value copy = parse_json(to_json(table)).value_or(Value());
  CHECK(copy == table);
  CHECK(copy["123"] == Value(123));
}
