#include <rapidcheck.h>

#include "arrays/npy_format.hpp"
#include "arrays/safetensors.hpp"
#include "arrays/zip.hpp"
#include "common/streaming.hpp"
#include "images/exif.hpp"
#include "shipped/files.hpp"
#include "support/catch.hpp"
#include "tar/archive.hpp"
#include "tar/braces.hpp"

namespace {

files::Members any_members() {
  files::Members members;
  for (const std::string& content :
       *rc::gen::resize(20, rc::gen::arbitrary<std::vector<std::string>>())) {
    members.emplace_back(fmt::format("{} = {}", members.size(),
                                     std::string(*rc::gen::inRange<std::size_t>(0, 200), 'n')),
                         content);
  }
  return members;
}

}  // namespace

TEST_CASE("an array's rows come in C order, whatever its layout and byte order") {
  CHECK(rc::check([](bool is_fortran, bool is_big_endian) {
    const auto extent = rc::gen::inRange<std::size_t>(1, 7);
    const std::size_t rows = *extent;
    const std::size_t height = *extent;
    const std::size_t width = *extent;
    std::string elements(2 * rows * height * width, '\0');
    for (std::size_t at = 0; at < rows * height * width; ++at) {
      const std::size_t place =
          is_fortran ? at / (height * width) + rows * (at / width % height + height * (at % width))
                     : at;
      elements[2 * place + (is_big_endian ? 1 : 0)] = static_cast<char>(at);
    }
    const std::string file = files::npy(is_big_endian ? ">u2" : "<u2", is_fortran,
                                        fmt::format("{}, {}, {}", rows, height, width), elements);
    const std::size_t row = *rc::gen::inRange<std::size_t>(0, rows);
    std::vector<std::uint16_t> values(height * width);
    datasets::parse_npy(file).copy_row(row, reinterpret_cast<std::byte*>(values.data()));
    for (std::size_t at = 0; at < values.size(); ++at) {
      RC_ASSERT(values[at] == row * values.size() + at);
    }
  }));
}

TEST_CASE("a large row arrives whole at any alignment, and nothing around it changes") {
  std::string row(300'000, '\0');
  for (std::size_t at = 0; at < row.size(); ++at) {
    row[at] = static_cast<char>(at % 251);
  }
  for (std::size_t shift = 0; shift <= 64; ++shift) {
    const std::string_view from = std::string_view(row).substr(3 * shift);
    std::string room(shift + from.size() + 64, '-');
    datasets::copy_past_caches(from, reinterpret_cast<std::byte*>(room.data() + shift));
    const bool is_right = room == std::string(shift, '-').append(from).append(64, '-');
    CHECK(is_right);
  }
}

TEST_CASE("zip, safetensors and tar give back what was packed") {
  CHECK(rc::check([] {
    const files::Members packed = any_members();
    files::Members found;
    const std::string zipped = files::zip(packed);
    for (const datasets::ZipMember& member : datasets::parse_zip(zipped)) {
      found.emplace_back(member.name, member.stored);
    }
    RC_ASSERT(std::exchange(found, {}) == packed);
    const std::string tensors = files::safetensors(packed);
    for (const datasets::TensorEntry& entry : datasets::parse_safetensors(tensors)) {
      found.emplace_back(entry.name, entry.array().elements());
    }
    RC_ASSERT(std::exchange(found, {}) == packed);
    datasets::walk_tar(files::tar(packed), [&](std::string_view name, std::string_view content) {
      found.emplace_back(name, content);
    });
    RC_ASSERT(found == packed);
  }));
}

TEST_CASE("braces count with their zeros, and multiply") {
  CHECK(rc::check([](std::uint8_t first, std::uint8_t more) {
    const std::vector<std::string> names =
        datasets::expand_braces(fmt::format("{{x}}-{{{:04}..{:04}}}.{{a,b}}", first, first + more));
    RC_ASSERT(names.size() == 2 * (more + std::size_t{1}));
    RC_ASSERT(names.front() == fmt::format("{{x}}-{:04}.a", first));
    RC_ASSERT(names.back() == fmt::format("{{x}}-{:04}.b", first + more));
  }));
  CHECK_FAILS(datasets::expand_braces("{0..9999}{0..9999}"), "the limit");
}

TEST_CASE("EXIF data that is cut short turns nothing") {
  const std::string exif = files::exif(6);
  CHECK(datasets::orientation_in(exif) == datasets::Orientation{true, false, true});
  for (std::size_t length = 0; length < exif.size() - 2; ++length) {
    CHECK(datasets::orientation_in(exif.substr(0, length)) == datasets::Orientation{});
  }
}
