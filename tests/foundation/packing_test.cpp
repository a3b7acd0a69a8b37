#include "foundation/base/packing.hpp"

#include "support/catch.hpp"

namespace {

struct Greeting {
  std::string text;
  std::vector<std::optional<int>> numbers;

  STOKER_MEMBERS(text, numbers)
};

using Parcel = std::variant<double, Greeting>;

}  // namespace

TEST_CASE("a struct in a variant survives packing, and no part of its bytes passes for it") {
  const std::string bytes = stoker::pack(Parcel(Greeting{"hello", {1, std::nullopt}}));
  const auto greeting = std::get<Greeting>(stoker::unpack<Parcel>(bytes).value());
  CHECK((greeting.text == "hello" && greeting.numbers == std::vector<std::optional<int>>{1, {}}));
  for (std::size_t length = 0; length < bytes.size(); ++length) {
    CHECK(!stoker::unpack<Parcel>(bytes.substr(0, length)));
  }
  CHECK(!stoker::unpack<Parcel>(bytes + "x"));
  CHECK(!stoker::unpack<Parcel>("\x02" + bytes.substr(1)));
}
