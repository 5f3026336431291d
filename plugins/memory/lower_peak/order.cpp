// Dynamic programming over the sets of stages that have run. It is exact while there are few such
// sets of one size, and keeps the most promising ones otherwise.
#include "lower_peak/order.hpp"

namespace tenon::lower_peak {
namespace {

using Done = std::vector<bool>;

struct Partial {
  int64_t peak = 0;
  int64_t live = 0;
  std::vector<size_t> order;
};

class Orderer {
 public:
  explicit Orderer(const Program& program)
      : program_(program), before_(program.stages.size()), users_(program.tensors.size()) {
    for (size_t stage = 0; stage < program.stages.size(); ++stage) {
      for (size_t earlier = stage; earlier-- > 0;) {
        if (program.stages[stage].conflicts(program.stages[earlier]))
          before_[stage].push_back(earlier);
      }
      for (const auto& [tensor, use] : program.stages[stage].uses) users_[tensor].push_back(stage);
    }
    for (const Tensor& tensor : program.tensors) {
      if (tensor.is_pooled && tensor.is_given) start_.live += tensor.bytes;
    }
  }

  [[nodiscard]] Partial as_written() const {
    Partial partial = start_;
    Done done(before_.size());
    for (size_t stage = 0; stage < done.size(); ++stage) run(stage, partial, done);
    return partial;
  }

  [[nodiscard]] Partial best() const {
    constexpr size_t kWork = 20'000'000;
    const size_t count = before_.size();
    const size_t width = std::clamp<size_t>(kWork / (count * count + 1) / 8, 1, 512);
    std::vector<std::pair<Done, Partial>> beam{{Done(count), start_}};
    for (size_t size = 0; size < count; ++size) {
      std::map<Done, Partial> next;
      for (const auto& [done, partial] : beam) extend(done, partial, next);
      beam.assign(next.begin(), next.end());
      std::stable_sort(beam.begin(), beam.end(), [](const auto& a, const auto& b) {
        return std::tie(a.second.peak, a.second.live) < std::tie(b.second.peak, b.second.live);
      });
      if (beam.size() > width) beam.resize(width);
    }
    return beam.front().second;
  }

 private:
  void extend(const Done& done, const Partial& partial, std::map<Done, Partial>& next) const {
    const auto has_run = [&](size_t stage) { return bool(done[stage]); };
    for (size_t stage = 0; stage < done.size(); ++stage) {
      if (done[stage] || !std::all_of(before_[stage].begin(), before_[stage].end(), has_run))
        continue;
      Done more = done;
      Partial longer = partial;
      run(stage, longer, more);
      const auto [known, is_new] = next.try_emplace(std::move(more), longer);
      if (std::tie(longer.peak, longer.order) < std::tie(known->second.peak, known->second.order))
        known->second = longer;
    }
  }

  void run(size_t stage, Partial& partial, Done& done) const {
    int64_t freed = 0;
    for (const auto& [index, use] : program_.stages[stage].uses) {
      const Tensor& tensor = program_.tensors[index];
      const auto earlier = std::count_if(users_[index].begin(), users_[index].end(),
                                         [&](size_t user) { return bool(done[user]); });
      if (!tensor.is_pooled) continue;
      if (earlier == 0 && !tensor.is_given) partial.live += tensor.bytes;
      if (earlier + 1 == std::ssize(users_[index]) && !tensor.is_kept) freed += tensor.bytes;
    }
    partial.peak = std::max(partial.peak, partial.live);
    partial.live -= freed;
    partial.order.push_back(stage);
    done[stage] = true;
  }

  const Program& program_;
  std::vector<std::vector<size_t>> before_;  // per stage, nearest first
  std::vector<std::vector<size_t>> users_;   // per tensor
  Partial start_;
};

}  // namespace

std::optional<Program> reorder(const Program& program) {
  const Orderer orderer(program);
  const Partial best = orderer.best();
  if (best.peak >= orderer.as_written().peak) return std::nullopt;
  Program result = program;
  for (size_t at = 0; at < best.order.size(); ++at)
    result.stages[at] = program.stages[best.order[at]];
  return result;
}

}  // namespace tenon::lower_peak
