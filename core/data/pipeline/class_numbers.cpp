#include "data/pipeline/class_numbers.hpp"

#include <fmt/core.h>

#include <map>
#include <set>
#include <stoker/cpp/tensor.hpp>

#include "foundation/base/text.hpp"

namespace stoker::data {
namespace {

std::string caseless(std::string name) {
  std::ranges::transform(name, name.begin(), [](unsigned char letter) {
    return static_cast<char>(std::tolower(letter));
  });
  return name;
}

// Says whether the names are numbers that differ from the classes', like "1" and "2" for 0 and 1.
bool are_other_numbers(const std::vector<std::string>& names) {
  bool differ = false;
  for (std::size_t number = 0; number < names.size(); ++number) {
    if (names[number].find_first_not_of("-0123456789") != std::string::npos) {
      return false;
    }
    differ = differ || parse_count(names[number]) != number;
  }
  return differ;
}

// Sets that share no name, as in metric learning, have no numbers to agree on.
void check_fixed_numbers(plugin::Dataset& dataset, const std::vector<std::string>& names,
                         const std::vector<std::string>& trained_names) {
  const auto [own, theirs] = std::ranges::mismatch(names, trained_names, {}, caseless, caseless);
  if (own == names.end() || theirs == trained_names.end()) {
    return;
  }
  const std::string difference =
      fmt::format(R"(its class {} is "{}", but the training set's is "{}")", own - names.begin(),
                  *own, *theirs);
  std::set<std::string> known;
  std::ranges::transform(trained_names, std::inserter(known, known.end()), caseless);
  if (std::ranges::none_of(names,
                           [&](const auto& name) { return known.contains(caseless(name)); })) {
    dataset.warn(difference + ", and they have no class in common");
    return;
  }
  throw dataset.instance().failure(
      Failure::Kind::input,
      difference +
          ", and Stoker can't renumber its labels; number the classes alike in its code, and give "
          "it the training set's `classes`, or read the folders with the plugin image_folder");
}

}  // namespace

void check_class_names(plugin::Dataset& dataset, const plugin::SetInfo& training) {
  for (const plugin::FieldInfo& field : dataset.info().given_fields) {
    const plugin::FieldInfo* trained = plugin::find_field(training.given_fields, field.name);
    if (trained == nullptr || trained->classes == 0 || field.classes == 0) {
      continue;
    }
    if (dataset.info().fields.empty() || !ClassNumbers::are_needed(field, *trained)) {
      check_fixed_numbers(dataset, field.names, trained->names);
    }
    if (field.names.empty() != trained->names.empty() && !dataset.info().fields.empty() &&
        (are_other_numbers(field.names) || are_other_numbers(trained->names) ||
         (!field.names.empty() && field.classes < trained->classes))) {
      throw dataset.instance().failure(
          Failure::Kind::input,
          fmt::format("its field {} and the training set's may number their classes differently, "
                      "since only one of them goes by names; "
                      "give both the same `label_kind`, or list all `class_names` in the order of "
                      "their numbers",
                      field.name));
    }
  }
}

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
