// Loop statements, with `break` and `continue`.
#include "tvmscript/read/reader.hpp"

namespace tenon::tvmscript {
namespace {

enum Flag : int64_t { kRunning, kContinued, kBroken };

Node flag_of(const LoopExit& exit) { return load(exit.flag, {integer(0)}); }
Node set(const LoopExit& exit, Flag flag) { return store(exit.flag, {integer(0)}, integer(flag)); }
Node is_unbroken(const LoopExit& exit) { return binary<Ne>(flag_of(exit), kBroken); }

Node with_flag(const LoopExit& exit, Node loop) {
  return exit.flag ? seq({allocate_buffer(exit.flag), set(exit, kRunning), loop}) : loop;
}

}  // namespace

void Reader::jump(std::string_view keyword) {
  if (exit_ == nullptr) throw Error(fmt::format("'{}' belongs inside a loop", keyword));
  if (!exit_->flag) exit_->flag = buffer("jumped", integer_list({1}), kInt32, "local");
  const bool is_break = keyword == "break";
  exit_->has_break = exit_->has_break || is_break;
  ++exit_->jumps;
  emit(set(*exit_, is_break ? kBroken : kContinued));
}

Node Reader::unless_jumped(Node rest) const {
  return if_then(binary<Eq>(flag_of(*exit_), kRunning), rest);
}

Node Reader::loop_body(const Stmt& loop, const Opening* opening, LoopExit& exit) {
  LoopExit* const outer = std::exchange(exit_, &exit);
  const Node statements = body(loop.body, opening, loop.target);
  exit_ = outer;
  return statements;
}

void Reader::run_while(const Stmt& statement) {
  Node condition = as_condition(evaluate(*statement.value));
  LoopExit exit;
  Node statements = loop_body(statement, nullptr, exit);
  if (exit.flag) statements = seq({set(exit, kRunning), statements});
  if (exit.has_break) condition = binary<And>(is_unbroken(exit), condition);
  emit(with_flag(exit, make(While::kKind, {condition, statements})));
}

void Reader::run_for(const Stmt& statement, const Opening& opening) {
  LoopExit exit;
  const Node statements = loop_body(statement, &opening, exit);
  // Without a break each iteration has a flag of its own, and they stay independent.
  if (!exit.has_break) return emit(opening.close(with_flag(exit, statements)));
  const Node loop =
      opening.close(if_then(is_unbroken(exit), seq({set(exit, kRunning), statements})));
  const std::string_view mode = loop.attr("mode").text();
  if (opening.bound.tag == Value::kSequence || (mode != "serial" && mode != "unroll")) {
    throw Error("only a single serial or unrolled loop can have a 'break'");
  }
  emit(with_flag(exit, loop));
}

}  // namespace tenon::tvmscript
