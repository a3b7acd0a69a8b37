// The device's work between the matrix products. Each kernel is a function of its thread's number,
// without shared memory or atomics. So sums have a fixed order, and the simulated device runs the
// same code.
#pragma once

#include <variant>

#include "arithmetic.hpp"

namespace mlp {

// Sums are reduced to this many numbers, which one thread then adds up.
inline constexpr std::size_t folded_lanes = 128;

// Applies the bias, ReLU and dropout, with one thread for each output.
struct Activate {
  float* outputs;
  const float* bias;
  std::size_t width;
  bool rectifies;
  float dropout;
  std::uint64_t layer;
  std::uint64_t random_key;
  std::uint64_t first_position;
  const std::uint64_t* positions;  // null if they are consecutive

  STOKER_ANYWHERE void operator()(std::size_t at) const {
    const std::size_t row = at / width;
    const float sum = outputs[at] + bias[at % width];
    float value = rectifies ? rectified(sum) : sum;
    if (rectifies && dropout > 0) {
      const std::uint64_t row_key = stoker_random_derive(
          random_key, positions != nullptr ? positions[row] : first_position + row);
      value *= dropout_factor(stoker_random_derive(row_key, layer), at % width, dropout);
    }
    outputs[at] = value;
  }
};

// Computes the loss and its gradient, with one thread for each row.
struct ScoreRow {
  const float* outputs;
  const float* targets;  // or one label a row
  std::size_t width;
  bool classifies;
  float row_weight;
  float* deltas;
  double* scores;  // loss and correct, for each row

  STOKER_ANYWHERE void operator()(std::size_t row) const {
    const std::size_t first = row * width;
    const Score score =
        classifies
            ? cross_entropy(outputs + first, static_cast<std::size_t>(targets[row]), width,
                            row_weight, deltas + first)
            : squared_error(outputs + first, targets + first, width, row_weight, deltas + first);
    scores[2 * row] = score.loss;
    scores[2 * row + 1] = score.correct;
  }
};

// Backpropagates through ReLU and dropout, with one thread for each element.
struct Mask {
  float* deltas;
  const float* outputs;
  float scale;

  STOKER_ANYWHERE void operator()(std::size_t at) const {
    deltas[at] = masked(deltas[at], outputs[at], scale);
  }
};

// Sums the `width` columns of a matrix, with one thread for each. The last row may be short.
template <class In, class Out, bool squares = false>
struct SumColumns {
  const In* values;
  std::size_t count;
  std::size_t width;
  Out* sums;

  STOKER_ANYWHERE void operator()(std::size_t column) const {
    Out sum = 0;
    for (std::size_t at = column; at < count; at += width) {
      sum += static_cast<Out>(squares ? values[at] * values[at] : values[at]);
    }
    sums[column] = sum;
  }
};

using SumBias = SumColumns<float, float>;
using SumSquares = SumColumns<float, double, true>;
using Fold = SumColumns<double, double>;

// A step's results, in device memory.
struct Totals {
  double loss[2];  // each a sum and its weight
  double accuracy[2];
  std::int64_t updates;
  std::int32_t is_skipped;
  Update update;
};

// Adds up the batch's loss and accuracy, on one thread.
struct Conclude {
  const double* folded_scores;
  double rows;
  Totals* totals;
  float* loss_for_all;

  STOKER_ANYWHERE void operator()(std::size_t /*only*/) const {
    totals->loss[0] = totals->accuracy[0] = 0;
    for (std::size_t lane = 0; lane < folded_lanes; lane += 2) {
      totals->loss[0] += folded_scores[lane];
      totals->accuracy[0] += folded_scores[lane + 1];
    }
    totals->loss[1] = totals->accuracy[1] = rows;
    *loss_for_all = static_cast<float>(totals->loss[0]);
  }
};

// Decides on one thread whether to make the update, so that the host never needs to know.
struct Decide {
  const double* folded_squares;
  const float* loss_of_all;
  Rule rule;
  double rate;
  Totals* totals;

  STOKER_ANYWHERE void operator()(std::size_t /*only*/) const {
    double squares = 0;
    for (std::size_t lane = 0; lane < folded_lanes; ++lane) {
      squares += folded_squares[lane];
    }
    totals->is_skipped = std::isfinite(squares) && std::isfinite(*loss_of_all) ? 0 : 1;
    if (totals->is_skipped == 0) {
      totals->update = rule.update(++totals->updates, rate, std::sqrt(squares));
    }
  }
};

// Applies the update, with one thread for each parameter.
struct Apply {
  const Totals* totals;
  float* weights;
  const float* gradient;
  float* mean;
  float* variance;  // null for SGD

  STOKER_ANYWHERE void operator()(std::size_t at) const {
    if (totals->is_skipped != 0) {
      return;
    }
    if (variance != nullptr) {
      totals->update.adam(weights[at], gradient[at], mean[at], variance[at]);
    } else {
      totals->update.sgd(weights[at], gradient[at], mean[at]);
    }
  }
};

using Kernel =
    std::variant<Activate, ScoreRow, Mask, SumBias, SumSquares, Fold, Conclude, Decide, Apply>;

}  // namespace mlp
