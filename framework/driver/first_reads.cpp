#include "driver/first_reads.hpp"

namespace tenon::kernel {
namespace {

constexpr int kDeepestCall = 8;

bool reads_first(Effects& effects, Func function, size_t position, int depth);

// Goes through the code in the order in which it runs.
class Walk {
 public:
  Walk(Effects& effects, Node storage, int depth)
      : effects_(effects), storage_(storage), depth_(depth) {}

  void through(Node node) {
    if (node.is<Buffer>() || has_read_ || writes_first) return;
    for (size_t index = 0; index < node.size(); ++index) {
      const bool had_read = has_read_;
      through(node[index]);
      if (may_be_skipped(node, index)) has_read_ = had_read;
    }
    if (has_read_) return;
    effects_.direct(node, [&](Node owner, Access access) {
      if (owner != storage_) return;
      if (access == kRead || callee_reads_first(Call(node))) {
        has_read_ = has_read_ || node.is<Load>();
      } else {
        writes_first = true;
      }
    });
  }

  bool writes_first = false;

 private:
  static bool may_be_skipped(Node node, size_t index) {
    if (const For loop{node}) {
      return !loop.start().is<Int>() || loop.stop().constant() <= loop.start().constant();
    }
    if (node.is<IfThenElse, And, Or>()) return index != 0;
    return node[index].is<Seq>() && !node.is<Attr>();
  }

  bool callee_reads_first(Call call) {
    for (size_t position = 0; position + 1 < call.size(); ++position) {
      const Nodes owners = effects_.owners(call[position + 1]);
      if (std::count(owners.begin(), owners.end(), storage_) != 0 &&
          !reads_first(effects_, Func(effects_.callee_of(call)), position, depth_ + 1)) {
        return false;
      }
    }
    return bool(call);
  }

  Effects& effects_;
  Node storage_;
  int depth_;
  bool has_read_ = false;  // surely, by this point
};

bool reads_first(Effects& effects, Func function, size_t position, int depth) {
  const Node param = function.params()[position];
  if (depth > kDeepestCall) return false;
  Walk walk(effects, param.is<Buffer>() ? Buffer(param).data() : param, depth);
  walk.through(function.body());
  return !walk.writes_first;
}

}  // namespace

bool reads_before_writing(Effects& effects, Func function, size_t position) {
  return reads_first(effects, function, position, 0);
}

}  // namespace tenon::kernel
