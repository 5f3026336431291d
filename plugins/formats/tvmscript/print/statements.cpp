// Statements. A function that gives false has written no statement, and leaves it to the generic
// form.
#include <fmt/core.h>

#include <algorithm>
#include <tenon/rewrite.hpp>

#include "tvmscript/print/printer.hpp"
#include "tvmscript/text.hpp"

namespace tenon::tvmscript {
namespace {

bool is_zero(Node node) { return node.constant() == 0; }

bool is_simple_loop(For loop) {
  return loop && is_plain(loop, {"mode"}) && loop.mode().text() == "serial" &&
         is_zero(loop.start());
}

}  // namespace

void Printer::line(std::string_view text) {
  out_.append(4 * indent_, ' ').append(text).push_back('\n');
}

// Names from `mark` on end with it.
void Printer::suite(std::string_view header, Node body, size_t mark) {
  line(header);
  ++indent_;
  if (body.size() == 0) line("pass");
  statements(body);
  --indent_;
  names_.leave_to(mark);
}

std::string Printer::named_body(Node sequence) {
  std::string name = names_.unique("body");
  suite(fmt::format("with T.body() as {}:", name), sequence, SIZE_MAX);
  return name;
}

bool Printer::is_new(Node entity, Keys but) const {
  return names_.find(entity) == nullptr && is_plain(entity, but);
}

void Printer::statements(Node sequence, Place place) {
  for (size_t index = 0; index < sequence.size(); ++index) {
    const Node statement = sequence[index];
    if (allocate_buffer(statement, sequence[index + 1], place)) {
      ++index;
      continue;
    }
    // A sequence with attributes cannot be a suite.
    const bool has_odd_body = std::any_of(statement.begin(), statement.end(), [](Node part) {
      return part.is<Seq>() && !is_plain(part);
    });
    const bool is_last = index + 1 == sequence.size();
    if (!has_odd_body && !has_payload(statement) && tvm_statement(statement, place, is_last))
      continue;
    const std::optional<size_t> slot = has_odd_body ? std::nullopt : suite_slot(statement.info());
    const std::string written = spelled(statement, {}, slot.has_value());
    if (slot) {
      suite("with " + written + ":", statement[*slot], names_.mark());
    } else {
      line(written);
    }
  }
}

bool Printer::tvm_statement(Node statement, Place place, bool is_last) {
  switch (statement.kind()) {
    case Allocate::kKind:
    case AllocateConst::kKind: return allocate(statement);
    case MatchBuffer::kKind: return place != Place::kBlock && view(statement);
    case DeclBuffer::kKind: return view(statement);
    case For::kKind: return loop(For(statement));
    case Block::kKind: return block(Block(statement));
    case LaunchThread::kKind: return launch(LaunchThread(statement), is_last);
    case Attr::kKind: {
      Texts arguments = texts({statement[0], statement.attr("key"), statement[1]});
      add_attributes(statement, arguments, {"key"});
      suite("with " + call("T.attr", arguments) + ":", statement[2], names_.mark());
      return true;
    }
    default: return is_plain(statement) && plain_statement(statement);
  }
}

bool Printer::plain_statement(Node statement) {
  switch (statement.kind()) {
    case Let::kKind: return let(Let(statement));
    case Store::kKind: {
      const std::string target = access(statement[0], Store(statement).indices());
      line(target + " = " + text(statement[1]));
      return true;
    }
    case If::kKind: branch(If(statement)); return true;
    case While::kKind: {
      const std::string condition = text(statement[0]);
      suite("while " + condition + ":", statement[1], names_.mark());
      return true;
    }
    case Assert::kKind: line("assert " + joined(texts(statement.operands()))); return true;
    case Return::kKind:
      line(!statement[0]
               ? "return"
               : "return " + (in_graph_ ? graph_value(statement[0]) : text(statement[0])));
      return true;
    case Evaluate::kKind:
      line(statement[0].is<Call, CallExtern>() || statement[0].kind() >= TENON_CORE_KIND_COUNT
               ? text(statement[0])
               : call("T.evaluate", {text(statement[0])}));
      return true;
    default: return false;
  }
}

bool Printer::let(Let let) {
  const Node variable = let.var();
  const Node value = let.value();
  // The reader would take these for other names of the same thing.
  if (value.is<Buffer>() || (value.is<Tuple>() && !in_graph_) || has_payload(variable) ||
      names_.find(variable) != nullptr) {
    return false;
  }
  const bool is_call_tir =
      value.is<CallTir>() && is_plain(variable) && equal(variable.type(), value.type());
  std::string stated = is_call_tir ? "" : annotation(variable);
  if (is_for_v26_ && !in_graph_)
    stated = variable.dtype().lanes == 1 ? fmt::format("T.let[{}]", stated) : "T.let";
  if (!stated.empty()) stated.insert(0, ": ");
  const std::string written = graph_value(value, is_call_tir ? Node() : variable.type());
  line(names_.name(variable) + stated + " = " + written);
  return true;
}

void Printer::branch(If branch) {
  std::string header = "if " + text(branch.condition()) + ":";
  for (;;) {
    suite(header, branch.then(), names_.mark());
    const Node otherwise = branch.otherwise();
    if (!otherwise) return;
    const If next(otherwise.size() == 1 ? otherwise[0] : Node());
    // Nothing may be declared between the arms, and an ordinary condition needs nothing.
    bool is_chained = next && is_plain(next) && is_plain(next.then()) && is_plain(next.otherwise());
    visit(next.condition(), [&](Node part) {
      if (part.is<Var, Buffer>()) return false;
      is_chained = is_chained && part.kind() < TENON_CORE_KIND_COUNT && !part.is<Seq>() &&
                   part.view().attr_count == 0;
      return is_chained;
    });
    if (!is_chained) return suite("else:", otherwise, names_.mark());
    header = "elif " + text(next.condition()) + ":";
    branch = next;
  }
}

bool Printer::loop(For loop) {
  const auto fits = [&](For each) {
    return is_new(each.var()) && each.var().type() == each.start().type();
  };
  std::vector<For> nest{loop};
  std::unordered_set<Node> counters{loop.var()};
  while (is_simple_loop(nest.back()) && nest.back().body().size() == 1) {
    const For inner(nest.back().body()[0]);
    if (!is_simple_loop(inner) || !fits(inner) || !is_plain(inner.body()) ||
        refers_to(inner.stop(), counters))
      break;
    nest.push_back(inner);
    counters.insert(inner.var());
  }
  Texts arguments;
  if (!is_zero(loop.start())) arguments.push_back(text(loop.start()));
  for (const For each : nest) arguments.push_back(text(each.stop()));
  add_attributes(loop, arguments, {"mode"});
  if (!fits(loop)) return false;
  std::string callee = nest.size() > 1 ? "T.grid" : "T." + std::string(loop.mode().text());
  if (callee == "T.serial" && is_plain(loop, {"mode"})) callee = "range";
  const size_t mark = names_.mark();
  Texts targets;
  for (const For each : nest) {
    targets.push_back(names_.name(each.var()));
    loops_[each.var()] = each;
  }
  suite(fmt::format("for {} in {}:", joined(targets), call(callee, arguments)), nest.back().body(),
        mark);
  return true;
}

bool Printer::launch(LaunchThread launch, bool is_last) {
  Texts arguments = texts({launch.thread(), launch.extent()});
  add_attributes(launch, arguments, {"thread"});
  if (!is_new(launch.var()) || launch.var().type() != launch.extent().type()) return false;
  const size_t mark = names_.mark();
  const std::string name = names_.name(launch.var());
  const std::string written = call("T.launch_thread", arguments);
  if (!is_last) {
    suite(fmt::format("with {} as {}:", written, name), launch.body(), mark);
    return true;
  }
  line(name + " = " + written);
  statements(launch.body());
  names_.leave_to(mark);
  return true;
}

bool Printer::fits_block(Block block) const {
  for (const Node list : {block.axes(), block.decls(), block.reads(), block.writes()}) {
    if (!is_plain(list)) return false;
  }
  for (const Node axis : block.axes()) {
    if (!is_new(axis[0]) || has_payload(axis) || axis[0].type() != axis[1].type()) return false;
  }
  const Node decls = block.decls();
  for (size_t index = 0; index < decls.size(); ++index) {
    if (is_buffer_pair(decls[index], decls[index + 1])) {
      ++index;
    } else if (!decls[index].is<MatchBuffer>() || !fits_view(decls[index])) {
      return false;
    }
  }
  return true;
}

bool Printer::block(Block block) {
  Texts arguments{text(block.name())};
  add_attributes(block, arguments, {"name", "annotations"});
  if (!fits_block(block)) return false;
  const size_t mark = names_.mark();
  line("with " + call(is_for_v26_ ? "T.sblock" : "T.block", arguments) + ":");
  const size_t start = out_.size();
  ++indent_;
  axes(block.axes());
  if (block.where()) line(call("T.where", {text(block.where())}));
  statements(block.decls(), Place::kDeclarations);
  for (const auto& [callee, list] :
       {std::pair("T.reads", block.reads()), {"T.writes", block.writes()}}) {
    Texts regions;
    for (const Node each : list) regions.push_back(region(Region(each)));
    if (list) line(call(callee, regions));
  }
  if (block.annotations())
    line(call(is_for_v26_ ? "T.sblock_attr" : "T.block_attr", {text(block.annotations())}));
  if (block.init()) suite("with T.init():", block.init(), names_.mark());
  statements(block.body(), Place::kBlock);
  if (out_.size() == start) line("pass");
  --indent_;
  names_.leave_to(mark);
  return true;
}

void Printer::axes(Node list) {
  const auto is_remapped = [&](Axis axis) {
    const auto loop = loops_.find(axis.value());
    const std::string_view role = axis.role().text();
    return loop != loops_.end() && is_plain(axis, {"role"}) &&
           (role == "spatial" || role == "reduce") && equal(loop->second.start(), axis.start()) &&
           equal(loop->second.stop(), axis.stop());
  };
  for (size_t index = 0; index < list.size();) {
    size_t end = index;
    while (is_remapped(Axis(list[end]))) ++end;
    Texts targets;
    if (end - index > 1) {
      std::string roles;
      Nodes counters;
      for (; index < end; ++index) {
        const Axis axis(list[index]);
        roles += axis.role().text() == "spatial" ? 'S' : 'R';
        counters.push_back(axis.value());
        targets.push_back(names_.name(axis.var()));
      }
      line(fmt::format("{} = T.axis.remap(\"{}\", [{}])", joined(targets), roles,
                       joined(texts(counters))));
      continue;
    }
    const Axis axis(list[index++]);
    Texts arguments{
        is_zero(axis.start()) ? text(axis.stop()) : tuple(texts({axis.start(), axis.stop()})),
        text(axis.value())};
    add_attributes(axis, arguments, {"role"});
    line(fmt::format("{} = T.axis.{}({})", names_.name(axis.var()), axis.role().text(),
                     joined(arguments)));
  }
}

}  // namespace tenon::tvmscript
