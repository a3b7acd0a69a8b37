#include "arrays/npy_format.hpp"

#include "common/bytes.hpp"
#include "common/words.hpp"

namespace datasets {
namespace {

[[noreturn]] void refuse_header(std::string_view header) {
  refuse("has a damaged header, {}; save it again with numpy.save", in_quotes(trimmed(header)));
}

// Returns the text that follows a key of the header's dict.
std::string_view entry_of(std::string_view header, std::string_view key) {
  const std::size_t found = header.find(key);
  const std::size_t colon = header.find(':', found);
  if (colon == std::string_view::npos) {
    refuse_header(header);
  }
  return trimmed(header.substr(colon + 1));
}

std::optional<DLDataType> number_type(char kind, unsigned bytes) {
  const auto bits = static_cast<std::uint8_t>(8 * bytes);
  const bool is_word = bytes == 1 || bytes == 2 || bytes == 4 || bytes == 8;
  if (kind == 'b' && bytes == 1) {
    return stoker::boolean;
  }
  if ((kind == 'i' || kind == 'u') && is_word) {
    return DLDataType{kind == 'i' ? std::uint8_t{kDLInt} : std::uint8_t{kDLUInt}, bits, 1};
  }
  if (kind == 'f' && is_word && bytes > 1) {
    return DLDataType{kDLFloat, bits, 1};
  }
  return kind == 'c' && (bytes == 8 || bytes == 16) ? std::optional(DLDataType{kDLComplex, bits, 1})
                                                    : std::nullopt;
}

ElementType element_type_in(std::string_view header) {
  const std::string_view entry = entry_of(header, "descr");
  if (entry.starts_with('[')) {
    refuse("holds records with named parts; save each part as an array of its own");
  }
  const std::string_view name =
      entry.empty() ? entry : entry.substr(1, entry.find(entry.front(), 1) - 1);
  if (name.size() < 2 || std::string_view("<>|=").find(name.front()) == std::string_view::npos) {
    refuse_header(header);
  }
  if (name[1] == 'O') {
    refuse("holds pickled Python objects; save an array of numbers, whose rows have one shape");
  }
  const unsigned count = number_in<unsigned>(name.substr(2)).value_or(0);
  if ((name[1] == 'U' || name[1] == 'S') && count > 0) {
    const std::size_t letter_bytes = name[1] == 'U' ? 4 : 1;
    return {{}, name.front() == '>', count * letter_bytes, letter_bytes};
  }
  const std::optional<DLDataType> dtype = number_type(name[1], count);
  if (!dtype) {
    refuse("has the dtype {}; convert it to integers, or floats of at most 64 bits",
           in_quotes(name));
  }
  return {*dtype, name.front() == '>' && count > 1};
}

stoker::Shape shape_in(std::string_view header) {
  const std::string_view entry = entry_of(header, "shape");
  if (!entry.starts_with('(') || entry.find(')') == std::string_view::npos) {
    refuse_header(header);
  }
  std::vector<std::string_view> extents = pieces_of(entry.substr(1, entry.find(')') - 1), ',');
  if (trimmed(extents.back()).empty()) {
    extents.pop_back();
  }
  stoker::Shape shape;
  for (std::string_view extent : extents) {
    extent = trimmed(extent);
    // Python 2 wrote long integers with a suffix, as in 3L.
    shape.push_back(
        number_in<std::int64_t>(extent.substr(0, extent.size() - (extent.ends_with('L') ? 1 : 0)))
            .value_or(-1));
    if (shape.back() < 0) {
      refuse_header(header);
    }
  }
  return shape;
}

ArrayHeader parse_npy_header(std::string_view file) {
  constexpr std::size_t version_at = 6;
  constexpr std::size_t length_at = 8;
  constexpr std::uint64_t most_header_bytes = 1U << 20U;
  if (!is_npy(file)) {
    refuse("is not a NumPy file: {}; save it with numpy.save",
           guess_kind(file, "it lacks the magic string"));
  }
  const std::uint64_t version = little_endian(slice(file, version_at, 1));
  if (version < 1 || version > 3) {
    refuse("has version {} of NumPy's format, and 1 to 3 can be read; save it again", version);
  }
  const std::size_t length_bytes = version == 1 ? 2 : 4;
  const std::uint64_t length = little_endian(slice(file, length_at, length_bytes));
  if (length > most_header_bytes) {
    refuse("claims a header of {} bytes, and the limit is 1 MiB; it is damaged, so save it again",
           length);
  }
  const std::string_view header = slice(file, length_at + length_bytes, length);
  const ElementType type = element_type_in(header);
  const std::string_view order = entry_of(header, "fortran_order");
  if (!order.starts_with("True") && !order.starts_with("False")) {
    refuse_header(header);
  }
  return {type, shape_in(header), order.starts_with("True"), length_at + length_bytes + length};
}

}  // namespace

Array parse_npy(std::string_view file) {
  const ArrayHeader header = parse_npy_header(file);
  return {header.type, header.shape, header.is_fortran, file.substr(header.bytes)};
}

std::optional<std::uint64_t> stated_npy_size(std::string_view start) {
  return is_npy(start) ? std::optional(parse_npy_header(start).file_bytes()) : std::nullopt;
}

}  // namespace datasets
