#include "tools/sweep/space.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <set>
#include <stoker/cpp/rng.hpp>

#include "config/limits.hpp"
#include "config/toml_reader.hpp"
#include "config/toml_writer.hpp"
#include "foundation/base/checksum.hpp"
#include "foundation/base/json.hpp"
#include "foundation/base/text.hpp"

namespace stoker::sweep {
namespace {

using config::KeyPath;
using config::Node;

const std::vector<std::string>& distributions() {
  static const std::vector<std::string> names{"choices", "uniform", "log_uniform", "integers"};
  return names;
}

struct Axis {
  KeyPath path;
  std::string distribution;  // "" for a list of the grid
  Node values;

  std::string key() const { return config::dotted(path); }
  [[noreturn]] void refuse(const std::string& text) const {
    throw bad_input(fmt::format("{}: sweep.values.{} {}", values.origin.place, key(), text));
  }
};

void check_axis(const Axis& axis) {
  const std::vector<Node>& items = axis.values.children;
  if (axis.values.type != Value::Type::list || items.empty()) {
    axis.refuse("must be a list of values to try, or a table like { log_uniform = [1e-4, 1e-2] }");
  }
  if (std::set<std::string>{"sweep", "slurm", "name", "group", "mirror", "extends"}.contains(
          axis.path.front())) {
    axis.refuse("can't differ from trial to trial; remove it");
  }
  if (axis.distribution.empty() || axis.distribution == "choices") {
    return;
  }
  const bool wants_integers = axis.distribution == "integers";
  const auto is_bound = [&](const Node& node) {
    return node.type == Value::Type::integer ||
           (node.type == Value::Type::real && !wants_integers && std::isfinite(node.scalar.real()));
  };
  if (items.size() != 2 || !std::ranges::all_of(items, is_bound) ||
      items[0].scalar.real() > items[1].scalar.real()) {
    axis.refuse(fmt::format("must give `{}` two {}, the lower first", axis.distribution,
                            wants_integers ? "integers" : "numbers"));
  }
  if (axis.distribution == "log_uniform" && items[0].scalar.real() <= 0) {
    axis.refuse("is log_uniform, so its bounds must be above 0; raise the lower, or use `uniform`");
  }
}

// A key may be written in quotes or as nested tables, and a later layer may use the other form.
void add_axis(Axis axis, std::vector<Axis>& axes) {
  const auto same = std::ranges::find(axes, axis.path, &Axis::path);
  if (same == axes.end()) {
    config::require_within(config::limits::swept_keys, axes.size() + 1, axis.values.origin.place);
    config::require_within(config::limits::depth, axis.path.size(), axis.values.origin.place);
    axes.push_back(std::move(axis));
  } else if (axis.values.origin.layer >= same->values.origin.layer) {
    *same = std::move(axis);
  }
}

void gather_axes(const Node& table, const KeyPath& above, std::vector<Axis>& axes) {
  for (const Node& node : table.children) {
    if (!above.empty() && std::ranges::count(distributions(), node.key) > 0) {
      add_axis({above, node.key, node}, axes);
      continue;
    }
    KeyPath path = above;
    for (const std::string& part : config::read_key(node.key).value_or(KeyPath{node.key})) {
      path.push_back(part);
    }
    if (const auto meant = closest(node.key, distributions());
        meant && !above.empty() && node.key.size() > 6 && node.children.size() == 2) {
      Axis{above, "", node}.refuse(fmt::format("has `{}`; did you mean `{}`?", node.key, *meant));
    }
    node.is_table() ? gather_axes(node, path, axes) : add_axis({path, "", node}, axes);
  }
}

std::vector<Axis> axes_of(const Node& document) {
  std::vector<Axis> axes;
  if (const Node* values = document.find(KeyPath{"sweep", "values"})) {
    gather_axes(*values, {}, axes);
  }
  // A command-line override of a swept key pins that key to one value.
  std::erase_if(axes, [&](const Axis& axis) {
    const Node* plain = document.find(axis.path);
    return axis.values.scalar == Value(false) ||
           (plain != nullptr && plain->origin.place == config::command_line &&
            axis.values.origin.place != config::command_line);
  });
  for (const Axis& axis : axes) {
    check_axis(axis);
    if (axis.path.front() == "vars" && document.find(axis.path) == nullptr) {
      axis.refuse("is no key of [vars]; add it there, or check its spelling");
    }
  }
  return axes;
}

Node draw(const Axis& axis, std::uint64_t seed, std::uint64_t number) {
  const Rng stream = Rng(seed).derive(hash_bytes(axis.key())).derive(number);
  const std::vector<Node>& items = axis.values.children;
  if (axis.distribution == "choices") {
    return items[Rng(stream).below(items.size())];
  }
  if (axis.distribution == "integers") {
    const auto low = static_cast<std::uint64_t>(items[0].scalar.integer());
    const std::uint64_t span = static_cast<std::uint64_t>(items[1].scalar.integer()) - low;
    return Node::of(low + Rng(stream).below(std::max(span, span + 1)), axis.values.origin);
  }
  const double low = items[0].scalar.real();
  const double high = items[1].scalar.real();
  const auto share = static_cast<double>(Rng(stream).uniform());
  const double value = axis.distribution == "uniform"
                           ? std::lerp(low, high, share)
                           : std::exp(std::lerp(std::log(low), std::log(high), share));
  // Short numbers are readable, and equal under any maths library. Narrow ranges need more digits.
  const double narrowness = std::log10(std::max(std::abs(low), std::abs(high)) / (high - low));
  const int digits = 4 + (narrowness > 0 ? static_cast<int>(std::min(narrowness, 13.0)) : 0);
  const double rounded = std::strtod(fmt::format("{:.{}g}", value, digits).c_str(), nullptr);
  return Node::of(std::clamp(rounded, low, high), axis.values.origin);
}

// This comes before any point is made, since each holds a copy of its values.
void require_space_within_limits(const std::vector<Axis>& axes, std::uint64_t trials,
                                 const std::string& place) {
  constexpr std::size_t most_trials = 10'000;
  std::size_t values = 0;
  std::size_t bytes = 0;
  for (const Axis& axis : axes) {
    trials *= axis.distribution.empty() ? axis.values.children.size() : 1;
    if (trials > most_trials) {
      throw bad_input(
          fmt::format("the sweep would have more than {} trials; shorten its lists, or draw from "
                      "them with {{ choices = [...] }}",
                      most_trials));
    }
    config::Extent largest;
    for (const Node& value : axis.values.children) {
      const config::Extent extent = config::require_within_limits(value, place);
      largest.values = std::max(largest.values, extent.values);
      largest.bytes = std::max(largest.bytes, extent.bytes);
    }
    values += largest.values;
    bytes += largest.bytes + axis.key().size();
  }
  config::require_within(config::limits::swept_values, trials * values, place);
  config::require_within(config::limits::swept_bytes, trials * bytes, place);
}

// Returns the cross product: each of `points`, extended in each of `ways`.
std::vector<Point> crossed(std::vector<Point> points, const std::vector<Point>& ways) {
  if (ways.size() == 1) {
    for (Point& point : points) {
      point.insert(point.end(), ways.front().begin(), ways.front().end());
    }
    return points;
  }
  std::vector<Point> all;
  for (const Point& point : points) {
    for (const Point& way : ways) {
      Point& made = all.emplace_back(point);
      made.insert(made.end(), way.begin(), way.end());
    }
  }
  return all;
}

std::vector<Point> draws_of(const std::vector<Axis>& axes, const config::Config& settings) {
  const auto drawn =
      std::ranges::find_if(axes, [](const Axis& axis) { return !axis.distribution.empty(); });
  if (drawn != axes.end() && settings.value("sweep.trials").is_null()) {
    drawn->refuse("is drawn at random; set sweep.trials to the number of draws");
  }
  if (drawn == axes.end() && settings.place_of("sweep", "trials") == config::command_line &&
      !settings.value("sweep.trials").is_null()) {
    throw bad_input(
        "sweep.trials counts random draws, but nothing is drawn; write a key's values as { choices "
        "= [...] }, or remove it");
  }
  std::vector<Point> draws(settings.value("sweep.trials").count_or(1));
  for (std::uint64_t number = 0; number < draws.size(); ++number) {
    for (const Axis& axis : axes) {
      if (!axis.distribution.empty()) {
        draws[number].emplace_back(axis.path,
                                   draw(axis, settings.value("sweep.seed").count(), number));
      }
    }
  }
  return draws;
}

}  // namespace

std::vector<std::string> with_lists_as_axes(std::vector<std::string> overrides) {
  config::require_overrides_within_limits(overrides);
  const auto key_of = [](const std::string& word) { return word.substr(0, word.find('=')); };
  // As with plain values, the last override of a key wins.
  for (auto word = overrides.begin(); word != overrides.end();) {
    const bool is_replaced =
        word->find(',') != std::string::npos && word->find('{') == std::string::npos &&
        std::any_of(word + 1, overrides.end(),
                    [&](const std::string& later) { return key_of(later) == key_of(*word); });
    word = is_replaced ? overrides.erase(word) : word + 1;
  }
  for (std::string& word : overrides) {
    const std::size_t equals = word.find('=');
    const std::string text = equals == std::string::npos ? "" : word.substr(equals + 1);
    const Node whole = config::read_typed(text, {});
    if (text.find(',') == std::string::npos || whole.scalar != Value(text) ||
        word.starts_with("sweep.")) {
      continue;
    }
    std::string list = "[" + text + "]";
    if (config::read_typed(list, {}).type != Value::Type::list &&
        text.find_first_of("[{") == std::string::npos) {
      Value items = Value::list();
      for (const std::string& item : split(text, ',')) {
        items.push(config::read_typed(std::string(trim(item)), {}).value());
      }
      list = config::toml_value(items);
    }
    word = fmt::format("sweep.values.{}={}", word.substr(0, equals), list);
  }
  return overrides;
}

std::vector<Point> points_of(const Node& document, const config::Config& settings) {
  std::vector<Axis> axes = axes_of(document);
  const std::uint64_t repeats = settings.value("sweep.repeats").count_or(1);
  if (axes.empty() && repeats == 1) {
    throw bad_input(fmt::format(
        R"({} has nothing to sweep; add a table [sweep.values] with a line such as model.lr = [0.1, 0.01], or an override such as model.lr=0.1,0.01)",
        document.origin.place));
  }
  if (repeats > 1) {
    if (const auto seeds = std::ranges::find(axes, KeyPath{"seed"}, &Axis::path);
        seeds != axes.end()) {
      seeds->refuse("and sweep.repeats both choose the seeds; keep one");
    }
    Axis& seeds = axes.emplace_back(Axis{{"seed"}, "", {}});
    for (std::uint64_t repeat = 0; repeat < repeats; ++repeat) {
      seeds.values.children.push_back(
          Node::of(settings.value("seed").count() + repeat, document.origin));
    }
  }
  std::stable_partition(axes.begin(), axes.end(),
                        [](const Axis& axis) { return axis.key() != "seed"; });
  require_space_within_limits(axes, settings.value("sweep.trials").count_or(1),
                              document.origin.place);
  std::vector<Point> points = draws_of(axes, settings);
  for (const Axis& axis : axes) {
    std::vector<Point> ways;
    ways.reserve(axis.values.children.size());
    for (const Node& value : axis.values.children) {
      ways.push_back({{axis.path, value}});
    }
    if (axis.distribution.empty()) {
      points = crossed(std::move(points), ways);
    }
  }
  std::set<std::string> seen;
  std::erase_if(points,
                [&](const Point& point) { return !seen.insert(to_json(values_of(point))).second; });
  return points;
}

Value values_of(const Point& point) {
  Value values = Value::table();
  for (const auto& [path, node] : point) {
    values.set(config::dotted(path), node.value());
  }
  return values;
}

std::string values_text(const Value& values) {
  std::vector<std::string> words;
  for (const auto& [key, value] : values.entries()) {
    words.push_back(key + "=" + value.text_or(config::toml_value(value)));
  }
  return on_one_line(join(words, " "));
}

}  // namespace stoker::sweep
