#include <rapidcheck.h>

#include "fuzz/targets.hpp"
#include "shipped/files.hpp"
#include "support/catch.hpp"

TEST_CASE("a binary file cut at any byte is refused") {
  const files::Members members{{"a.cls", "123"}, {"b.cls", "45"}};
  for (const auto& [name, file] : files::Members{{"npy", files::npy("<u2", false, "2,", "abcd")},
                                                 {"zip", files::zip(members)},
                                                 {"safetensors", files::safetensors(members)},
                                                 {"tar", files::tar(members)}}) {
    INFO(name);
    CHECK(fuzz::accepts(fuzz::targets().at(name), file));
    // Once a tar archive's closing zeros have begun, nothing is missing.
    const std::size_t needed = file.size() - (name == "tar" ? 1023 : 0);
    std::size_t accepted = 0;
    for (std::size_t length = 0; length < needed; ++length) {
      accepted += fuzz::accepts(fuzz::targets().at(name), std::string_view(file).substr(0, length))
                      ? 1U
                      : 0U;
    }
    CHECK(accepted == 0);
  }
}

TEST_CASE("a damaged file is refused, or read consistently") {
  const files::Members members{{"a.cls", "123"}, {"b.cls", "45"}};
  const files::Members good{
      {"npy", files::npy(">i2", true, "2, 2", "abcdefgh")},
      {"zip", files::zip(members)},
      {"safetensors", files::safetensors(members)},
      {"tar", files::tar(members)},
      {"csv", "Title\na;\"b\";label\n1,5;2.000;x\n(3);4%;y\n"},
      {"manifest", R"({"a": {"wav": {"file": "a", "start": 0, "stop": 8000}, "label": 1}})"},
      {"manifest", "wav,start,end,label\na,0.5,1,x\n"},
      {"paths", "a{08..11}{b,c}$a"},
      {"image", files::exif(6)}};
  for (const auto& each : good) {
    INFO(each.first);
    CHECK(rc::check([&] {
      std::string file = each.second;
      for (int change = 0; change < 4; ++change) {
        file.replace(
            *rc::gen::resize(rc::kNominalSize, rc::gen::inRange<std::size_t>(0, file.size())),
            *rc::gen::element(0U, 1U, 1U), 1,
            *rc::gen::oneOf(rc::gen::arbitrary<char>(),
                            rc::gen::elementOf(std::string("09.,;\"{}\n"))));
        fuzz::accepts(fuzz::targets().at(each.first), file);
      }
    }));
  }
}
