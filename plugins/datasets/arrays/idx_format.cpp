#include "arrays/idx_format.hpp"

#include <optional>

#include "common/bytes.hpp"

namespace datasets {
namespace {

std::optional<DLDataType> idx_element_type(char code) {
  switch (code) {
    case 0x08: return stoker::u8;
    case 0x09: return stoker::i8;
    case 0x0B: return stoker::i16;
    case 0x0C: return stoker::i32;
    case 0x0D: return stoker::f32;
    case 0x0E: return stoker::f64;
    default: return std::nullopt;
  }
}

ArrayHeader parse_idx_header(std::string_view file) {
  constexpr std::size_t magic_bytes = 4;
  constexpr std::size_t extent_bytes = 4;
  const bool zeros_first = file.substr(0, 2).find_first_not_of('\0') == std::string_view::npos;
  if (zeros_first && file.size() < magic_bytes) {
    refuse_truncated("it ends inside its header");
  }
  const std::optional<DLDataType> dtype = zeros_first ? idx_element_type(file[2]) : std::nullopt;
  if (!dtype || file[3] == 0) {
    refuse("is not an IDX file: {}; give a file like train-images-idx3-ubyte, plain or gzipped",
           guess_kind(file, "it does not start with the IDX magic number"));
  }
  const std::size_t header_bytes = magic_bytes + big_endian(file.substr(3, 1)) * extent_bytes;
  if (file.size() < header_bytes) {
    refuse_truncated("it ends inside its header");
  }
  stoker::Shape shape;
  for (std::size_t at = magic_bytes; at < header_bytes; at += extent_bytes) {
    shape.push_back(static_cast<std::int64_t>(big_endian(file.substr(at, extent_bytes))));
  }
  return {{.dtype = *dtype, .is_swapped = true}, std::move(shape), false, header_bytes};
}

}  // namespace

Array parse_idx(std::string_view file) {
  const ArrayHeader header = parse_idx_header(file);
  return {header.type, header.shape, header.is_fortran, file.substr(header.bytes)};
}

std::optional<std::uint64_t> stated_idx_size(std::string_view start) {
  return parse_idx_header(start).file_bytes();
}

}  // namespace datasets
