#include "storage/checkpoint/shards.hpp"

#include <catch2/catch.hpp>
#include <random>

#include "foundation/base/failure.hpp"

namespace stoker::checkpoint {
namespace {

using Index = std::vector<std::int64_t>;

const Index whole_shape{5, 4, 3};

// Each element's value is its position in the whole tensor.
std::string elements_in(const Index& offsets, const Index& extents) {
  std::string bytes;
  for (std::int64_t a = offsets[0]; a < offsets[0] + extents[0]; ++a) {
    for (std::int64_t b = offsets[1]; b < offsets[1] + extents[1]; ++b) {
      for (std::int64_t c = offsets[2]; c < offsets[2] + extents[2]; ++c) {
        bytes += {static_cast<char>((a * 4 + b) * 3 + c), 'x'};
      }
    }
  }
  return bytes;
}

}  // namespace

TEST_CASE("any slice is read from shards along any axis") {
  std::mt19937 random(7);  // NOLINT(cert-msc32-c,cert-msc51-cpp,bugprone-random-generator-seed)
  const auto up_to = [&](std::int64_t most) {
    return std::uniform_int_distribution<std::int64_t>(0, most)(random);
  };
  for (std::size_t round = 0; round < 300; ++round) {
    const std::size_t axis = round % 3;
    std::array<Index, 2> offsets{Index(3), Index(3)};
    std::array<Index, 2> extents{whole_shape, whole_shape};
    offsets[1][axis] = extents[0][axis] = up_to(whole_shape[axis]);
    extents[1][axis] -= offsets[1][axis];
    std::array<std::string, 2> bytes;
    std::array<std::vector<Tensor>, 2> files;
    Group group;
    for (std::size_t rank = 0; rank < 2; ++rank) {
      bytes.at(rank) = elements_in(offsets.at(rank), extents.at(rank));
      files.at(rank) = {{shard_name("a[0].w", offsets.at(rank), extents.at(rank), whole_shape),
                         {kDLInt, 16, 1},
                         extents.at(rank),
                         bytes.at(rank)}};
      group.add(files.at(rank), true);
    }

    Index from;
    Index size;
    for (const std::int64_t extent : whole_shape) {
      from.push_back(up_to(extent));
      size.push_back(up_to(extent - from.back()));
    }
    const std::string wanted = elements_in(from, size);
    std::string read(wanted.size(), '\0');
    group.find("a[0].w")->read(from, size, read.data());
    REQUIRE(read == wanted);
    REQUIRE(group.joined().tensors().at(0).bytes == elements_in(Index(3), whole_shape));
  }
}

TEST_CASE("shards that leave a gap, or don't fit together, are refused") {
  const std::vector<Tensor> half{{"w[0:1/2]", {kDLUInt, 8, 1}, {1}, "a"}};
  const std::vector<Tensor> longer{{"w[1:2/3]", {kDLUInt, 8, 1}, {1}, "b"}};
  Group group;
  group.add(half, true);
  CHECK_THROWS_WITH(group.joined(), Catch::Contains("don't make up"));
  CHECK_THROWS_WITH(group.add(longer, true), Catch::Contains("differ in type or shape"));
  CHECK_THROWS_WITH(shard_name("w", Index{2}, Index{2}, Index{3}), Catch::Contains("outside"));
}

}  // namespace stoker::checkpoint
