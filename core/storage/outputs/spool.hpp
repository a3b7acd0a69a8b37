// Spool files carry a model's outputs from the ranks to `stoker predict`. Each rank appends its
// batches to its own file, so that neither side has to hold them in memory.
#pragma once

#include <dlpack/dlpack.h>

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "foundation/base/value.hpp"
#include "foundation/os/files.hpp"
#include "foundation/os/memory.hpp"

namespace stoker::outputs {

class SpoolWriter {
 public:
  // Truncates the file, since an attempt always starts at the first sample.
  explicit SpoolWriter(const os::Path& path);

  void begin_batch(std::span<const std::uint64_t> indices);
  void add(const std::string& name, DLDataType dtype, std::span<const std::int64_t> row_shape,
           std::string_view bytes);
  void add(const std::string& name, const std::vector<std::string>& texts);
  bool has(const std::string& name) const { return pieces_.has(name); }
  bool is_empty() const { return pieces_.entries().empty(); }
  // Throws if this batch's outputs have different names from the first batch's.
  void end_batch();

 private:
  os::File file_;
  std::uint64_t rows_ = 0;
  Value pieces_;
  std::string data_;
  std::optional<std::vector<std::string>> names_;
};

// One output of one sample.
struct Cell {
  std::optional<DLDataType> dtype;  // nothing for text
  std::span<const std::int64_t> shape;
  std::string_view bytes;  // not aligned
};

// Reads all ranks' spool files, and orders the rows by sample index.
class Predictions {
 public:
  explicit Predictions(const std::vector<os::File>& spools);

  // Numbers the rows from 0, for samples whose indices count only within their shard.
  void renumber();

  const std::vector<std::string>& names() const { return names_; }
  std::size_t size() const { return rows_.size(); }
  std::uint64_t index(std::size_t row) const { return rows_[row].index; }
  Cell cell(std::size_t row, std::size_t output) const;

  bool has_one_type(std::size_t output) const;
  bool has_one_shape(std::size_t output) const;

 private:
  struct Piece {
    std::optional<DLDataType> dtype;
    std::vector<std::int64_t> row_shape;
    std::string_view bytes;
  };
  struct Batch {
    std::size_t rows;
    std::vector<Piece> pieces;  // by output
  };
  struct Row {
    std::uint64_t index;
    std::uint32_t batch;
    std::uint32_t place;
  };

  // Reads one batch, and returns the rest of the spool.
  std::string_view read_batch(std::string_view spool);

  std::vector<os::Mapping> mappings_;
  std::vector<std::string> names_;
  std::vector<Batch> batches_;
  std::vector<Row> rows_;
};

}  // namespace stoker::outputs
