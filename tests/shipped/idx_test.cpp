#include <rapidcheck.h>

#include "arrays/idx_format.hpp"
#include "common/bytes.hpp"
#include "support/catch.hpp"

namespace {

// Two samples of two 16-bit integers.
const std::vector<std::uint8_t> idx_file{0, 0, 0x0B, 2, 0, 0, 0,    2,    0, 0,
                                         0, 2, 0,    1, 1, 0, 0xFF, 0xFE, 0, 3};

datasets::Array idx_array(const std::vector<std::uint8_t>& bytes) {
  return datasets::about("the.idx", "images", [&] {
    return datasets::parse_idx(datasets::text_of(std::as_bytes(std::span(bytes))));
  });
}

}  // namespace

TEST_CASE("IDX elements are big-endian") {
  std::vector<std::int16_t> sample(2);
  idx_array(idx_file).copy_row(1, std::as_writable_bytes(std::span(sample)).data());
  CHECK(sample == std::vector<std::int16_t>{-2, 3});
}

TEST_CASE("an IDX file cut at any byte is called truncated") {
  for (std::ptrdiff_t length = 0; length < std::ssize(idx_file); ++length) {
    CHECK_FAILS(idx_array({idx_file.begin(), idx_file.begin() + length}), "the.idx is truncated");
  }
}

TEST_CASE("a damaged IDX header is refused, or describes exactly the bytes that are there") {
  CHECK(rc::check([](std::uint8_t value) {
    for (std::size_t at = 0; at < 12; ++at) {
      std::vector<std::uint8_t> bytes = idx_file;
      bytes[at] = value;
      try {
        const datasets::Array array = idx_array(bytes);
        const std::size_t header = 4 + 4 * array.shape().size();
        RC_ASSERT(header + stoker::element_count(array.shape()) * array.type().bytes() ==
                  bytes.size());
      } catch (const stoker::BadInput& refusal) {
        RC_ASSERT(support::mentions(refusal.what(), "the.idx"));
      }
    }
  }));
}
