#include "common/class_names.hpp"

#include <map>
#include <unordered_map>

#include "common/bytes.hpp"
#include "common/words.hpp"

namespace datasets {
namespace {

struct Seen {
  std::string name;
  std::uint64_t first_sample;
};

using NameOf = std::function<std::string(std::uint64_t)>;
using NumbersByName = std::map<std::string, std::int64_t>;

std::vector<std::string> sorted_names(const std::vector<Seen>& seen, const NameOf& name_of) {
  std::vector<std::string> names;
  std::map<std::string, const Seen*> by_lower_case;
  for (const Seen& each : seen) {
    const Seen& first = *by_lower_case.try_emplace(lower_case(each.name), &each).first->second;
    // Single letters may differ only in case, as the classes of character recognition do.
    if (&first != &each && each.name.size() > 1) {
      refuse(
          "has the class {} in {}, and {} in {}; set `class_names` to a list with one of them, "
          "or with both if they differ",
          in_quotes(first.name), name_of(first.first_sample), in_quotes(each.name),
          name_of(each.first_sample));
    }
    names.push_back(each.name);
  }
  std::ranges::sort(names);
  return names;
}

}  // namespace

NamedClasses number_classes(std::uint64_t samples,
                            const std::function<std::string_view(std::uint64_t)>& class_of,
                            const NameOf& name_of, const std::vector<std::string>& stated) {
  constexpr std::size_t most_classes = 1U << 20U;
  NamedClasses classes;
  classes.numbers.reserve(samples);
  std::vector<Seen> seen;
  std::unordered_map<std::string, std::int64_t> places;
  std::string name;
  for (std::uint64_t index = 0; index < samples; ++index) {
    name = class_of(index);
    const auto [place, is_new] = places.try_emplace(name, std::ssize(seen));
    if (is_new) {
      seen.push_back({name, index});
    }
    if (seen.size() > most_classes) {
      refuse("has more than {} different class names; check that these are its labels",
             most_classes);
    }
    classes.numbers.push_back(place->second);
  }

  classes.names = stated.empty() ? sorted_names(seen, name_of) : stated;
  NumbersByName exact;
  NumbersByName caseless;
  for (std::int64_t number = 0; const std::string& each : classes.names) {
    if (!exact.emplace(each, number).second) {
      throw stoker::BadInput(
          fmt::format("can't have the class {} twice; remove one", in_quotes(each)), "class_names");
    }
    caseless.emplace(lower_case(each), number++);
  }
  std::vector<std::int64_t> numbers;
  for (const auto& [each, first_sample] : seen) {
    if (!exact.contains(each) && !caseless.contains(lower_case(each))) {
      throw stoker::BadInput(
          fmt::format(
              "has the class {} in {}, which `class_names` lacks; add it there, or fix the data",
              in_quotes(each), name_of(first_sample)),
          "class_names");
    }
    numbers.push_back(exact.contains(each) ? exact[each] : caseless[lower_case(each)]);
  }
  for (std::int64_t& number : classes.numbers) {
    number = numbers[static_cast<std::size_t>(number)];
  }
  return classes;
}

}  // namespace datasets
