#include "data/class_numbers.hpp"

#include <fmt/core.h>

#include <map>
#include <stoker/cpp/tensor.hpp>

namespace stoker::data {
namespace {

std::string caseless(std::string name) {
  std::ranges::transform(name, name.begin(), [](unsigned char letter) {
    return static_cast<char>(std::tolower(letter));
  });
  return name;
}

}  // namespace

bool ClassNumbers::are_needed(const plugin::FieldInfo& field, const plugin::FieldInfo& trained) {
  return field.classes > 0 && trained.classes > 0 && !field.names.empty() &&
         !trained.names.empty() && field.names != trained.names && field.layout == STOKER_DENSE &&
         same_dtype(field.dtype, i64);
}

ClassNumbers::ClassNumbers(plugin::FieldInfo& field, const plugin::FieldInfo& trained,
                           const plugin::Instance& dataset)
    : labels_in_row_(element_count(field.shape)) {
  constexpr std::int64_t ambiguous = -1;
  std::map<std::string, std::int64_t> exact;
  std::map<std::string, std::int64_t> loose;
  for (std::int64_t number = 0; const std::string& name : trained.names) {
    exact[name] = number;
    if (!loose.emplace(caseless(name), number++).second) {
      loose[caseless(name)] = ambiguous;
    }
  }
  for (const std::string& name : field.names) {
    numbers_.push_back(exact.contains(name)
                           ? exact[name]
                           : loose.try_emplace(caseless(name), ambiguous).first->second);
    if (numbers_.back() == ambiguous) {
      throw dataset.failure(
          Failure::Kind::input,
          fmt::format(
              R"(its field {} has the class "{}", which the training set lacks; rename or remove it, or )"
              "list all classes in data.train.class_names",
              field.name, name));
    }
  }
  field.names = trained.names;
  field.classes = trained.classes;
}

void ClassNumbers::renumber(void* values, std::uint64_t rows) const {
  for (std::int64_t& label : std::span(static_cast<std::int64_t*>(values), rows * labels_in_row_)) {
    label = label >= 0 && label < std::ssize(numbers_) ? numbers_[static_cast<std::size_t>(label)]
                                                       : label;
  }
}

}  // namespace stoker::data
