// A batch is stored as the header's length, the packed header, the indices, and each output's
// bytes. A text output's bytes are the end offset of each row, followed by the texts.
#include "storage/outputs/spool.hpp"

#include <fcntl.h>
#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <stoker/cpp/tensor.hpp>

#include "foundation/base/checksum.hpp"
#include "foundation/base/packing.hpp"
#include "foundation/base/text.hpp"

namespace stoker::outputs {
namespace {

constexpr std::size_t word_bytes = sizeof(std::uint64_t);

void append_word(std::string& bytes, std::uint64_t word) { bytes += bytes_of(std::span(&word, 1)); }

std::uint64_t word_at(std::string_view bytes, std::size_t number) {
  std::uint64_t word = 0;
  std::memcpy(&word, bytes.substr(number * word_bytes, word_bytes).data(), word_bytes);
  return word;
}

void require_same_names(const std::vector<std::string>& first, const Value& pieces) {
  if (const std::vector<std::string> now = pieces.keys();
      !std::ranges::is_permutation(first, now)) {
    throw bad_input(
        fmt::format("the model gave the outputs [{}] for one batch, and [{}] for another; make it "
                    "give the same for all",
                    join(first, ", "), join(now, ", ")));
  }
}

}  // namespace

SpoolWriter::SpoolWriter(const os::Path& path) : file_(path, O_WRONLY | O_TRUNC) {}

void SpoolWriter::begin_batch(std::span<const std::uint64_t> indices) {
  rows_ = indices.size();
  pieces_ = Value::table();
  data_ = bytes_of(indices);
}

void SpoolWriter::add(const std::string& name, DLDataType dtype,
                      std::span<const std::int64_t> row_shape, std::string_view bytes) {
  pieces_.set(name, Value::table({{"code", dtype.code},
                                  {"bits", dtype.bits},
                                  {"shape", Value::list_of(row_shape)},
                                  {"bytes", bytes.size()}}));
  data_ += bytes;
}

void SpoolWriter::add(const std::string& name, const std::vector<std::string>& texts) {
  std::uint64_t end = 0;
  for (const std::string& text : texts) {
    append_word(data_, end += text.size());
  }
  data_ += join(texts, "");
  pieces_.set(name, Value::table({{"bytes", texts.size() * word_bytes + end}}));
}

void SpoolWriter::end_batch() {
  if (rows_ == 0) {
    return;
  }
  if (!names_) {
    names_ = pieces_.keys();
  }
  require_same_names(*names_, pieces_);
  const std::string header = pack(Value::table({{"rows", rows_}, {"pieces", pieces_}}));
  std::string start;
  append_word(start, header.size());
  file_.write(start + header);
  file_.write(data_);
}

Predictions::Predictions(const std::vector<os::File>& spools) {
  for (const os::File& spool : spools) {
    std::string_view left =
        mappings_.emplace_back(spool.fd(), 0, spool.size(), os::Access::read, "the outputs")
            .bytes();
    while (!left.empty()) {
      left = read_batch(left);
    }
  }
  std::ranges::stable_sort(rows_, {}, &Row::index);
}

std::string_view Predictions::read_batch(std::string_view spool) {
  const auto take = [&](std::size_t bytes) {
    invariant(bytes <= spool.size(), "a finished rank has spooled whole batches");
    return std::exchange(spool, spool.substr(bytes)).substr(0, bytes);
  };
  const Value header = unpack<Value>(take(word_at(take(word_bytes), 0))).value();
  if (batches_.empty()) {
    names_ = header["pieces"].keys();
  }
  require_same_names(names_, header["pieces"]);
  Batch batch{header["rows"].count(), std::vector<Piece>(names_.size())};
  const std::string_view indices = take(batch.rows * word_bytes);
  for (std::uint32_t place = 0; place < batch.rows; ++place) {
    rows_.push_back({word_at(indices, place), static_cast<std::uint32_t>(batches_.size()), place});
  }
  for (const auto& [name, described] : header["pieces"].entries()) {
    Piece& piece =
        batch.pieces[static_cast<std::size_t>(std::ranges::find(names_, name) - names_.begin())];
    piece.bytes = take(described["bytes"].count());
    if (described.has("code")) {
      piece.dtype = {static_cast<std::uint8_t>(described["code"].count()),
                     static_cast<std::uint8_t>(described["bits"].count()), 1};
    }
    for (const Value& extent : described["shape"].items()) {
      piece.row_shape.push_back(extent.integer());
    }
  }
  batches_.push_back(std::move(batch));
  return spool;
}

void Predictions::renumber() {
  for (std::uint64_t next = 0; Row & row : rows_) {
    row.index = next++;
  }
}

Cell Predictions::cell(std::size_t row, std::size_t output) const {
  const Batch& batch = batches_[rows_[row].batch];
  const Piece& piece = batch.pieces[output];
  const std::size_t place = rows_[row].place;
  if (piece.dtype) {
    const std::size_t bytes = piece.bytes.size() / batch.rows;
    return {piece.dtype, piece.row_shape, piece.bytes.substr(place * bytes, bytes)};
  }
  const std::uint64_t begin = place > 0 ? word_at(piece.bytes, place - 1) : 0;
  return {std::nullopt,
          {},
          piece.bytes.substr(batch.rows * word_bytes + begin, word_at(piece.bytes, place) - begin)};
}

bool Predictions::has_one_type(std::size_t output) const {
  return std::ranges::all_of(batches_, [&](const Batch& batch) {
    return same_dtype(batch.pieces[output].dtype.value_or(DLDataType{}),
                      batches_.front().pieces[output].dtype.value_or(DLDataType{}));
  });
}

bool Predictions::has_one_shape(std::size_t output) const {
  return std::ranges::all_of(batches_, [&](const Batch& batch) {
    return batch.pieces[output].row_shape == batches_.front().pieces[output].row_shape;
  });
}

}  // namespace stoker::outputs
