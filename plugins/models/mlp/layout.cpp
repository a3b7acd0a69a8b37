#include "layout.hpp"

#include <algorithm>
#include <cmath>

namespace mlp {

Range share_of(std::size_t total, std::size_t part, std::size_t parts) {
  const std::size_t first = total * part / parts;
  return {first, total * (part + 1) / parts - first};
}

std::vector<Layer> Architecture::layers() const {
  std::vector<Layer> all;
  std::size_t end = 0;
  for (std::size_t number = 0; number + 1 < widths.size(); ++number) {
    const std::size_t inputs = widths[number];
    const std::size_t outputs = widths[number + 1];
    all.push_back({inputs, outputs, end, end + inputs * outputs});
    end += inputs * outputs + outputs;
  }
  return all;
}

std::size_t Architecture::parameters() const { return layers().back().bias + widths.back(); }

std::vector<float> Architecture::initial_parameters(stoker::Rng rng) const {
  std::vector<float> values(parameters());
  for (const Layer& layer : layers()) {
    // Glorot's uniform weights; biases start at zero.
    const float bound = std::sqrt(6.0F / static_cast<float>(layer.inputs + layer.outputs));
    std::generate_n(values.data() + layer.weights, layer.inputs * layer.outputs,
                    [&] { return (2 * rng.uniform() - 1) * bound; });
  }
  return values;
}

std::vector<Bucket> Architecture::buckets() const {
  // In a smaller bucket, a collective's latency outweighs what the overlap gains.
  constexpr std::size_t fewest_numbers = 1U << 18U;
  const std::vector<Layer> all = layers();
  std::vector<Bucket> found;
  std::size_t top = all.size();
  std::size_t end = parameters() + 1;
  for (std::size_t number = all.size(); number-- > 0;) {
    if (const std::size_t start = all[number].weights;
        number == 0 || end - start >= fewest_numbers) {
      found.push_back({{number, top - number}, {start, end - start}});
      top = number;
      end = start;
    }
  }
  return found;
}

}  // namespace mlp
