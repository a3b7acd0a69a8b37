// Converts the fields x and y to the network's inputs and labels.
#pragma once

#include <cstdint>
#include <stoker/plugin.hpp>
#include <string>

#include "layout.hpp"

namespace mlp {

bool can_convert(DLDataType dtype);

// Bytes are scaled to 0..1 if `scale` is set; any other number is taken as it is.
void convert_rows(const DLTensor& tensor, Range rows, bool scale, float* out);

// Throws, naming the sample and its file, if a label is not one of the network's classes.
void read_labels(const stoker::Batch& batch, std::size_t classes, std::span<std::int64_t> labels);

// Returns text such as "the field y of data.valid (labels.gz)".
std::string field_text(const stoker_set& set, const stoker_field& field);

}  // namespace mlp
