#include <cmath>
#include <stoker/plugin.hpp>

#include "support/catch.hpp"

TEST_CASE("random streams are SplitMix64, whose bits stored runs depend on") {
  stoker::Rng rng(1234567);
  CHECK(rng.bits() == 6457827717110365317U);
  CHECK(rng.bits() == 3203168211198807973U);
  CHECK(rng.derive(1).bits() == stoker::Rng(1234567).derive(1).bits());
  CHECK(rng.derive(1).derive(2).bits() != rng.derive(2).derive(1).bits());
}

TEST_CASE("normal draws have mean 0 and variance 1") {
  constexpr int draws = 40'000;
  stoker::Rng rng(1);
  double sum = 0;
  double squares = 0;
  for (int draw = 0; draw < draws; ++draw) {
    const auto value = static_cast<double>(rng.normal());
    sum += value;
    squares += value * value;
  }
  CHECK(std::abs(sum / draws) < 0.02);
  CHECK(std::abs(squares / draws - 1) < 0.03);
}

TEST_CASE("an exception crosses the boundary as status, text and option") {
  const auto across = [](auto body) {
    try {
      stoker::detail::throwing(
          [&](stoker_error* error) { return stoker::detail::catching(error, body); });
    } catch (const stoker::Error& error) {
      return std::to_string(error.status()) + " " + error.what() + " " + error.option();
    }
    return std::string("nothing");
  };
  CHECK(across([] {}) == "nothing");
  CHECK(across([] { throw stoker::BadInput("wrong", "lr"); }) == "1 wrong lr");
  CHECK(across([] { throw std::logic_error("bug"); }) == "2 bug ");
  CHECK(across([] { throw stoker::Retry("busy"); }) == "3 busy ");
  CHECK(across([] { throw 7; }).starts_with("2 "));
}

TEST_CASE("an option is never read as what it isn't") {
  const stoker_value count{
      sizeof(stoker_value), "count", STOKER_VALUE_INTEGER, -1, 0, "", 0, nullptr};
  const stoker_value* const items = &count;
  const stoker_value table{sizeof(stoker_value), "", STOKER_VALUE_TABLE, 0, 0, "", 1, &items};
  const stoker::Options options(&table);
  CHECK(options.get<double>("count") == -1);
  CHECK(options.get("other", 5) == 5);
  CHECK_FAILS(options.get<unsigned>("count"), "out of range");
  CHECK_FAILS(options.get<std::string>("count"), "another type");
  CHECK_FAILS(options.get<int>("other"), "declare it");
}
