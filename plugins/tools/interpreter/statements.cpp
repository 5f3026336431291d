#include <fmt/core.h>

#include <algorithm>

#include <tenon/draft/gpu_kernels.hpp>
#include <tenon/draft/search.hpp>
#include "interpreter/block.hpp"
#include "interpreter/translator.hpp"

namespace tenon::interpreter {
namespace {

// These labels are not hints: they change what their body does.
bool changes_meaning(Attr attr) {
  const std::string_view key = attr.key().text();
  return key == "thread_extent" || key == "virtual_thread";
}

// In the scope that it stands in.
bool may_allocate(Node statement) {
  if (statement.is<Let>()) return !statement[0].type().is<DataType>();
  return !statement.is<Store, For, If, Block, DeclBuffer, MatchBuffer>();
}

// A loop that may return never gets threads or lanes.
bool must_be_independent(Node module, For loop) {
  const std::string_view mode = loop.mode().text();
  return (mode == "parallel" || mode == "vectorized") && module.attr("checks_marks") &&
         !contains(loop, [](Node node) { return node.is<Return>(); });
}

bool mentions_axis(Block block, Node condition) {
  bool found = false;
  visit(condition, [&](Node node) {
    for (const Node axis : block.axes()) found = found || node == Axis(axis).var();
  });
  return found;
}

}  // namespace

void Translator::statement(Node node) {
  const At at(node.location());
  if (node.location().line != 0) location_ = node.location();
  computed_.clear();
  switch (node.kind()) {
    case Seq::kKind:
      return scoped(node, [&] {
        for (const Node each : node) statement(each);
      });
    case Let::kKind: {
      naming_ = node[0];
      const Slot bound = value(node[1]);
      variables_[node[0]] = bound;
      return;
    }
    case Allocate::kKind: return allocate(Allocate(node));
    case AllocateConst::kKind: {
      naming_ = node[0];
      const Slot contents = value(node[1]);
      variables_[node[0]] = contents;
      return;
    }
    case DeclBuffer::kKind: return declare(Buffer(node[0]));
    case MatchBuffer::kKind: return match(MatchBuffer(node));
    case Store::kKind: access(node); return;
    case For::kKind: return loop(For(node));
    case LaunchThread::kKind: return launch(node);
    case StorageSync::kKind: return barrier(StorageSync(node));
    case If::kKind: return branch(If(node));
    case Block::kKind: return block(Block(node));
    case Evaluate::kKind: value(node[0]); return;
    case Return::kKind: return leave(node[0]);
    case While::kKind: {
      const size_t test = routine_.code.size();
      const size_t exit = jump_unless(value(node[0]));
      statement(node[1]);
      jump_back(test);
      return land(exit);
    }
    case Assert::kKind:
      emit([holds = value(node[0]), message = node[1].text()](Thread& thread) {
        if (thread.integer(holds) == 0) throw Error(fmt::format("assertion failed: {}", message));
      });
      return;
    case Attr::kKind:
      if (changes_meaning(Attr(node))) {
        throw Error(fmt::format("the interpreter cannot run under '{}'", Attr(node).key().text()));
      }
      return statement(Attr(node).body());
    default: foreign(node);
  }
}

void Translator::scoped(Node statements, const std::function<void()>& translate_body) {
  if (std::none_of(statements.begin(), statements.end(), may_allocate)) return translate_body();
  const Slot mark = reserve();
  emit([=](Thread& thread) { thread.integer(mark) = std::ssize(thread.allocations); });
  translate_body();
  emit([=](Thread& thread) { thread.release_to(thread.integer(mark)); });
}

void Translator::allocate(Allocate allocation) {
  const Node owner = allocation.data();
  const Slot bytes = count_bytes(values(allocation.extents().operands()), owner.type()[0].dtype());
  const Slot data = variables_[owner] = reserve();
  if (const Node initial = analysis::initial_state(allocation)) {
    emit([=](Thread& thread) {
      thread.integer(data) = thread.own(thread.memory.borrow_state(owner, initial));
    });
    return;
  }
  const bool is_shared = gpu::is_shared(analysis::scope_of(owner));
  emit([=, placement = analysis::placement_of(allocation)](Thread& thread) {
    if (is_shared && thread.block != nullptr) {
      thread.integer(data) = thread.block->shared_storage(owner, thread.integer(bytes));
      return;
    }
    Memory& memory = thread.memory;
    thread.integer(data) =
        thread.own(placement ? memory.allocate_in_pool(owner, thread.integer(bytes), *placement)
                             : memory.allocate(owner, thread.integer(bytes)));
  });
}

// Every mode runs in order, which is one of the orders that each allows.
void Translator::loop(For loop) {
  const Slot counter = reserve();
  copy(counter, value(loop.start()));
  const Slot stop = value(loop.stop());
  variables_[loop.var()] = counter;
  const Slot exit = reserve();
  const auto watch = [&, is_watched = must_be_independent(library_.module(), loop)](auto step) {
    if (!is_watched) return;
    // GPU threads take turns, and have a check of their own.
    emit([=](Thread& thread) {
      if (thread.block == nullptr) step(thread.memory.iterations);
    });
  };
  watch([=](Iterations& iterations) { iterations.enter(loop); });
  emit([=](Thread& thread) {
    if (thread.integer(counter) >= thread.integer(stop)) thread.next = thread.integer(exit);
  });
  const size_t top = routine_.code.size();
  statement(loop.body());
  watch([](Iterations& iterations) { iterations.next(); });
  emit([=](Thread& thread) {
    if (++thread.integer(counter) < thread.integer(stop)) thread.next = top;
  });
  land(exit);
  watch([](Iterations& iterations) { iterations.leave(); });
}

void Translator::branch(If branch) {
  const size_t skip = jump_unless(value(branch.condition()));
  statement(branch.then());
  if (!branch.otherwise()) return land(skip);
  const size_t done = jump_unless(constant({0}));
  land(skip);
  statement(branch.otherwise());
  land(done);
}

void Translator::block(Block block) {
  const auto bind_axes = [&] {
    for (const Node axis : block.axes()) {
      const Slot bound = value(Axis(axis).value());
      variables_[Axis(axis).var()] = bound;
    }
  };
  // An axis may be undefined, as by a load out of bounds, where the condition is false.
  const bool needs_axes = mentions_axis(block, block.where());
  if (needs_axes) bind_axes();
  const size_t skip = block.where() ? jump_unless(value(block.where())) : reserve();
  if (!needs_axes) bind_axes();
  scoped(block.decls(), [&] {
    for (const Node declaration : block.decls()) statement(declaration);
    if (block.init()) {
      // The last axis changes most often, so it is tested first.
      Node init = block.init();
      for (const Node part : block.axes()) {
        const Axis axis(part);
        if (axis.role().text() == "reduce")
          init = if_then(binary<Eq>(axis.var(), axis.start()), init);
      }
      statement(init);
    }
    statement(block.body());
  });
  land(skip);
}

void Translator::leave(Node result) {
  if (result && function_.is<Graph>()) {
    return_tensors(result);
  } else if (result && function_.type()) {
    const uint32_t width = std::min(width_of(result.type()), width_of(function_.type()));
    emit([from = value(result), width](Thread& thread) {
      if (thread.frames.size() < 2) throw Error("a GPU thread cannot return a value");
      Frame& caller = thread.frames[thread.frames.size() - 2];
      std::copy_n(thread.cells + from, width, &caller.cells[thread.frames.back().result]);
    });
  } else if (result) {
    value(result);
  }
  emit([](Thread& thread) { thread.leave(); });
}

}  // namespace tenon::interpreter
