#include "arrays/safetensors.hpp"

#include <map>

#include "common/bytes.hpp"
#include "common/json.hpp"
#include "common/words.hpp"

namespace datasets {

Array TensorEntry::array() const {
  using stoker::dtype_of;
  static const std::map<std::string, DLDataType> types{
      {"BOOL", stoker::boolean}, {"U8", stoker::u8},
      {"I8", stoker::i8},        {"U16", stoker::u16},
      {"I16", stoker::i16},      {"U32", dtype_of<std::uint32_t>},
      {"I32", stoker::i32},      {"U64", dtype_of<std::uint64_t>},
      {"I64", stoker::i64},      {"F16", stoker::f16},
      {"BF16", stoker::bf16},    {"F32", stoker::f32},
      {"F64", stoker::f64},      {"C64", {kDLComplex, 64, 1}}};
  if (!types.contains(dtype)) {
    refuse("has the dtype {}; convert it to integers, or floats of 16 bits or more",
           in_quotes(dtype));
  }
  return {{types.at(dtype)}, shape, false, elements};
}

std::vector<TensorEntry> parse_safetensors(std::string_view file) {
  constexpr std::uint64_t most_header_bytes = 100'000'000;  // the format's own limit
  const std::uint64_t length = little_endian(slice(file, 0, 8));
  if (length > most_header_bytes) {
    refuse("claims a header of {} bytes, and the limit is 100 MB; it is damaged, so save it again",
           length);
  }
  const std::string_view header = slice(file, 8, length);

  std::vector<TensorEntry> entries;
  TensorEntry entry;
  stoker::Shape ends;
  const auto expect = [](bool holds, const std::string& name) {
    if (!holds) {
      refuse("has a damaged entry for {} in its header; save it again", in_quotes(name));
    }
  };
  const auto on_value = [&](JsonPath path, std::string_view text) {
    if (path.size() < 2 || path[0] == "__metadata__") {
      return;
    }
    if (path[1] == "dtype") {
      entry.dtype = text;
    } else if (path[1] == "shape" || path[1] == "data_offsets") {
      const std::int64_t number = number_in<std::int64_t>(text).value_or(-1);
      expect(number >= 0, path[0]);
      (path[1] == "shape" ? entry.shape : ends).push_back(number);
    }
  };
  const auto on_object_end = [&](JsonPath path) {
    if (path.size() == 1 && path[0] != "__metadata__") {
      expect(ends.size() == 2 && ends[0] <= ends[1], path[0]);
      entry.name = path[0];
      entry.elements = slice(file.substr(8 + length), static_cast<std::uint64_t>(ends[0]),
                             static_cast<std::uint64_t>(ends[1] - ends[0]));
      entries.push_back(std::exchange(entry, {}));
      ends.clear();
    }
  };
  walk_json(header, {on_value, on_object_end});
  return entries;
}

}  // namespace datasets
