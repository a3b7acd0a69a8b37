#include "weights.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <stoker/cpp/elements.hpp>

namespace mlp {
namespace {

// Describes how the stored tensor differs from the wanted one, or returns "" if it fits.
std::string misfit_of(const NamedWeights& wanted, const DLTensor* stored) {
  if (stored == nullptr) {
    return "lacks " + wanted.name;
  }
  const bool is_real = stoker::visit_dtype(stored->dtype, [](auto /*type*/) {});
  if (is_real && std::ranges::equal(stoker::shape_of(*stored), wanted.shape)) {
    return "";
  }
  return fmt::format(
      "has {} as {} {}, where the model has {}", wanted.name, stoker::dtype_text(stored->dtype),
      stoker::shape_text(stoker::shape_of(*stored)), stoker::shape_text(wanted.shape));
}

std::vector<float> as_floats(const DLTensor& stored) {
  std::vector<float> values(stoker::element_count(stored));
  stoker::visit_dtype(stored.dtype, [&]<class T>(std::type_identity<T> /*type*/) {
    std::array<char, sizeof(T)> aligned{};
    for (std::size_t at = 0; at < values.size(); ++at) {
      std::memcpy(aligned.data(), stoker::data_of(stored) + at * sizeof(T), sizeof(T));
      values[at] = static_cast<float>(stoker::as_double(std::bit_cast<T>(aligned)));
    }
  });
  return values;
}

}  // namespace

std::vector<NamedWeights> named_weights(const Architecture& architecture) {
  std::vector<NamedWeights> all;
  for (std::size_t number = 0; const Layer& layer : architecture.layers()) {
    const auto outputs = static_cast<std::int64_t>(layer.outputs);
    all.push_back({fmt::format("layers.{}.weight", number),
                   {outputs, static_cast<std::int64_t>(layer.inputs)},
                   layer.weights,
                   number});
    all.push_back({fmt::format("layers.{}.bias", number), {outputs}, layer.bias, number});
    ++number;
  }
  return all;
}

namespace {

struct Misfits {
  std::set<std::size_t> layers;
  std::string summary;
};

Misfits tolerated_misfits(const stoker::Context& context, const Architecture& architecture) {
  const stoker::StateReader reader(context.weights);
  const std::vector<NamedWeights> all = named_weights(architecture);
  const std::size_t layers = all.back().layer + 1;
  std::set<std::size_t> left_out;
  std::string faults;
  for (const NamedWeights& weights : all) {
    if (const std::string misfit = misfit_of(weights, reader.find("model", weights.name));
        !misfit.empty() && left_out.insert(weights.layer).second) {
      faults += (faults.empty() ? "the file " : ", and ") + misfit;
    }
  }
  if (faults.empty() && reader.find("model", fmt::format("layers.{}.weight", layers)) != nullptr) {
    faults = fmt::format("the file has more layers than the model's {}", layers);
  }
  if (left_out.size() == layers) {
    throw stoker::BadInput(faults + "; no layer fits, so check model.hidden", "weights");
  }
  if (!faults.empty() && context.options.get<bool>("strict_weights")) {
    throw stoker::BadInput(
        faults + "; to load only the layers that fit, set model.strict_weights = false", "weights");
  }
  return {left_out, faults.empty() ? ""
                                   : fmt::format("{} of {} layers are loaded, since {}",
                                                 layers - left_out.size(), layers, faults)};
}

}  // namespace

void check_weights(const stoker::Context& context, const Architecture& architecture) {
  if (const Misfits misfits = tolerated_misfits(context, architecture); !misfits.summary.empty()) {
    context.host.info(misfits.summary);
  }
}

void start_from_weights(const stoker::Context& context, const Architecture& architecture,
                        Engine& engine) {
  const stoker::StateReader reader(context.weights);
  const std::set<std::size_t> left_out = tolerated_misfits(context, architecture).layers;
  for (const NamedWeights& weights : named_weights(architecture)) {
    if (!left_out.contains(weights.layer)) {
      const std::vector<float> values = as_floats(*reader.find("model", weights.name));
      engine.write(engine.state().parameters + weights.first, values.data(),
                   values.size() * sizeof(float));
    }
  }
}

}  // namespace mlp
