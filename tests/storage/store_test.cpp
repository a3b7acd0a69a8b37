#include "storage/checkpoint/store.hpp"

#include <cmath>
#include <complex>

#include "foundation/base/json.hpp"
#include "support/catch.hpp"
#include "support/scratch.hpp"

using namespace stoker;

namespace {

template <class T>
void add_vector(checkpoint::TensorFile& file, const std::string& name, std::uint8_t code,
                std::vector<T> values) {
  auto length = static_cast<std::int64_t>(values.size());
  file.add(name, {values.data(), {kDLCPU, 0}, 1, {code, sizeof(T) * 8, 1}, &length, nullptr, 0});
}

void save_step(const checkpoint::Store& store, std::uint64_t step) {
  checkpoint::Snapshot snapshot;
  snapshot.step = step;
  add_vector<float>(snapshot.files["model"], "w", kDLFloat, {1, 2});
  store.stage(snapshot, [] {});
  store.commit(snapshot, [] {});
}

std::string bytes_of(checkpoint::TensorFile& file) {
  std::string bytes;
  for (const std::string_view piece : file.pieces()) {
    bytes += piece;
  }
  return bytes;
}

}  // namespace

TEST_CASE("tensors read back aligned, and any cut is noticed") {
  checkpoint::TensorFile file;
  add_vector<std::uint8_t>(file, "a", kDLUInt, {1, 2, 3});
  add_vector<double>(file, "b", kDLFloat, {0.5});
  add_vector<float>(file, "empty", kDLFloat, {});
  CHECK_FAILS(add_vector<float>(file, "a", kDLFloat, {}), "the name is taken");
  const std::string bytes = bytes_of(file);
  const std::vector<checkpoint::Tensor> tensors = checkpoint::parse_safetensors(bytes);
  REQUIRE(tensors.size() == 3);
  CHECK(tensors[0].name == "b");
  CHECK((tensors[0].bytes.data() - bytes.data()) % 8 == 0);
  CHECK(std::string(tensors[2].bytes) == "\1\2\3");
  for (std::size_t length = 0; length < bytes.size(); ++length) {
    REQUIRE_THROWS_AS(checkpoint::parse_safetensors(bytes.substr(0, length)), Failure);
  }
}

TEST_CASE("a NaN or an infinity is found in every floating type") {
  const auto spoils = [](std::uint8_t code, auto value) {
    checkpoint::TensorFile file;
    add_vector<decltype(value)>(file, "t", code, {0, value, 0});
    return !file.tensors().front().is_finite();
  };
  CHECK(spoils(kDLFloat, NAN));
  CHECK(spoils(kDLFloat, -HUGE_VAL));
  CHECK(spoils(kDLFloat, std::uint16_t{0x7C00}));
  CHECK(spoils(kDLBfloat, std::uint16_t{0x7FC0}));
  CHECK_FALSE(spoils(kDLBfloat, std::uint16_t{0x7C00}));
  CHECK_FALSE(spoils(kDLFloat, 3e38F));
  CHECK_FALSE(spoils(kDLInt, std::int32_t{-1}));
}

TEST_CASE("any flipped byte sends a resume to the checkpoint before") {
  const support::Scratch folder;
  const checkpoint::Store store(folder.path());
  save_step(store, 1);
  save_step(store, 2);
  for (const char* name : {"model.safetensors", "manifest.json"}) {
    const std::string file = store.path_of(2).filename() / name;
    const std::string whole = os::read_file(folder.path() / file);
    for (std::size_t at = 0; at < whole.size(); ++at) {
      std::string damaged = whole;
      damaged[at] ^= 0x04;
      folder.write(file, damaged);
      int notices = 0;
      REQUIRE(
          store.open_newest([&](const std::string& /*text*/) { ++notices; }, [] {}).value().step ==
          1);
      REQUIRE(notices == 1);
      os::rename(folder.path() / "damaged-step-000000002", store.path_of(2));
    }
    folder.write(file, whole);
  }
  CHECK(store.open_newest({}, [] {}).value().step == 2);
}

TEST_CASE("a checkpoint of a newer format is refused, not taken for damaged") {
  const support::Scratch folder;
  folder.write("step-000000003/manifest.json", to_sealed_json(Value::table({{"format", 99}})));
  const checkpoint::Store store(folder.path());
  CHECK_FAILS(store.open_newest({}, [] {}), "use a newer Stoker");
  CHECK(store.steps() == std::vector<std::uint64_t>{3});
}

TEST_CASE("a NaN in either half of a complex weight is found") {
  for (const auto& [weight, is_finite] :
       {std::pair(std::complex<float>(1, 2), true), {{NAN, 0}, false}, {{0, NAN}, false}}) {
    checkpoint::TensorFile file;
    add_vector<std::complex<float>>(file, "w", kDLComplex, {weight});
    CHECK(file.tensors().front().is_finite() == is_finite);
  }
}
