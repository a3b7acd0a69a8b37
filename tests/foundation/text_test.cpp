#include "foundation/base/text.hpp"

#include <rapidcheck.h>

#include "foundation/base/json.hpp"
#include "support/catch.hpp"

using namespace stoker;

TEST_CASE("the closest word is a typo, an abbreviation or nothing") {
  const std::vector<std::string> keys{"lr", "epochs", "steps", "batch_size", "workers"};
  CHECK(closest("epcohs", keys) == "epochs");
  CHECK(closest("Steps", keys) == "steps");
  CHECK(closest("batchsize", keys) == "batch_size");
  CHECK(closest("num_workers", keys) == "workers");
  CHECK(closest("learning_rate", keys) == "lr");
  CHECK_FALSE(closest("colour", keys));
  CHECK_FALSE(closest("", keys));
}

TEST_CASE("only what isn't UTF-8, or would drive a terminal, is escaped") {
  CHECK(printable("größe 日本 \xF0\x9F\x94\xA5\n\t") == "größe 日本 \xF0\x9F\x94\xA5\n\t");
  CHECK(printable("\x1b[2J\r\xC2\x9B") == R"(\x1b[2J\x0d\xc2\x9b)");
  CHECK(escape_invalid_utf8("\x1b caf\xE9") == "\x1b caf\\xe9");
  CHECK(escape_invalid_utf8("\xC0\x80\xED\xA0\x80\xF4\x90\x80\x80") ==
        R"(\xc0\x80\xed\xa0\x80\xf4\x90\x80\x80)");
}

TEST_CASE("any bytes can be written as JSON") {
  CHECK(rc::check([](const std::vector<std::uint8_t>& bytes) {
    const std::string text(bytes.begin(), bytes.end());
    RC_ASSERT(parse_json(to_json(text)).value().text() == escape_invalid_utf8(text));
  }));
}
