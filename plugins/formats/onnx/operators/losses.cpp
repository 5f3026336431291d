// The losses of a classifier.
#include "onnx/operators/operators.hpp"

namespace tenon::onnx {
namespace {

Tensor likelihood_loss(Call& call, Tensor logs) {
  const Extent classes = logs.extent(1);
  call.assume_ordered(1, classes, "it has no class");
  const Tensor targets = call.shaped(call[1], joined({logs.extent(0)}, part_of(logs.shape(), 2)));
  require(targets.dtype().is_signed(), "its targets must be signed integers");
  const Node ignored = call.attribute("ignore_index");
  const auto for_targets = [&](const std::function<Scalar(Point&, Scalar)>& formula) {
    return tabulate(targets.shape(), working_dtype(logs.dtype()), [&](Point& point) {
      const Scalar target = point.raw(targets);
      const Scalar is_ignored =
          ignored ? equals(target, ignored.integer()) : Scalar(boolean(false));
      return choose(is_ignored, 0, formula(point, checked(choose(is_ignored, 0, target), classes)));
    });
  };
  const Tensor weights = for_targets([&](Point& point, Scalar target) {
    return call.optional(2) ? point.read(call.shaped(call[2], {classes}), {target}) : Scalar(1);
  });
  const Tensor losses = for_targets([&](Point& point, Scalar target) {
    return -point.read(logs, joined({point.at[0], target}, part_of(point.at, 1))) *
           point.raw(weights);
  });
  const auto sum = [](Tensor x) { return reshape(fold("sum", x, all_axes(x.rank())), {}); };
  const std::string_view reduction = call.choice("reduction", {"mean", "sum", "none"});
  if (reduction == "mean")
    return converted(elementwise(Div::kKind, sum(losses), sum(weights)), logs.dtype());
  return converted(reduction == "sum" ? sum(losses) : losses, logs.dtype());
}

Tensors cross_entropy_loss(Call& call) {
  const Tensor logs = log_softmax(call[0], 1);
  return {likelihood_loss(call, logs), logs};
}

}  // namespace

Operators loss_operators() {
  static constexpr Operator kAll[] = {
      {"NegativeLogLikelihoodLoss",
       [](Call& call) { return likelihood_loss(call, floats(call[0])); }},
      {"SoftmaxCrossEntropyLoss", cross_entropy_loss},
  };
  return kAll;
}

}  // namespace tenon::onnx
