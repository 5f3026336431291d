// The module, its functions, and the names in them.
#include <fmt/core.h>

#include <algorithm>
#include <tenon/module.hpp>
#include <tenon/rewrite.hpp>

#include "tvmscript/print/printer.hpp"
#include "tvmscript/text.hpp"

namespace tenon::tvmscript {
namespace {

constexpr size_t kLongestHeader = 100;

template <typename Test>
bool any_entity(Node node, const Test& test) {
  if (node.is<None, Int, Float, Str, DataType, PointerType>()) return false;
  if (node.is<Var, Buffer>()) return test(node);
  const Attrs attrs = node.attrs();
  return any_entity(node.type(), test) ||
         std::any_of(node.begin(), node.end(), [&](Node part) { return any_entity(part, test); }) ||
         std::any_of(attrs.begin(), attrs.end(),
                     [&](const auto& attr) { return any_entity(attr.second, test); });
}

bool is_static(Buffer buffer) {
  const auto any = [](Node /*entity*/) { return true; };
  return !any_entity(buffer.shape(), any) && !any_entity(buffer.strides(), any) &&
         !any_entity(buffer.elem_offset(), any) && !any_entity(map(buffer.attrs()), any);
}

}  // namespace

bool refers_to(Node root, const std::unordered_set<Node>& entities) {
  return any_entity(root, [&](Node entity) { return entities.contains(entity); });
}

const std::string* Namer::find(Node entity) const {
  const auto found = names_.find(entity);
  return found == names_.end() ? nullptr : &found->second;
}

std::string Namer::unique(std::string_view hint) {
  const std::string stem = sanitized(hint);
  std::string name = stem;
  size_t& suffix = suffixes_[stem];
  const size_t earlier = suffix;
  while (is_keyword(name) || !taken_.insert(name).second) {
    name = fmt::format("{}_{}", stem, ++suffix);
  }
  order_.push_back({Node(), name, &suffix, earlier});
  return name;
}

const std::string& Namer::name(Node entity) {
  std::string chosen = unique(entity.text());
  order_.back().entity = entity;
  return names_[entity] = std::move(chosen);
}

void Namer::alias(Node entity, std::string text) {
  order_.push_back({entity, ""});
  names_[entity] = std::move(text);
}

void Namer::leave_to(size_t mark) {
  for (; order_.size() > mark; order_.pop_back()) {
    const Entry& last = order_.back();
    names_.erase(last.entity);
    taken_.erase(last.name);
    if (last.suffix != nullptr) *last.suffix = last.earlier_suffix;
  }
}

std::string print_module(Node module, bool is_for_v26) {
  return Printer(is_for_v26).module(is_for_v26 ? for_v26(module) : module);
}

std::string Printer::module(Node module) {
  Namer function_names;
  for (Namer* namer : {&names_, &function_names}) {
    for (const std::string_view word : kinds_.roots()) namer->unique(word);
    for (const std::string_view word : {"Module", "range", "float"}) namer->unique(word);
  }
  for (const Node function : module) {
    functions_[function.text()] = {function_names.unique(function.text()), function};
  }
  Texts extras;
  add_payload(module, extras);
  add_attributes(module, extras, {"attrs", "infos"});
  const auto is_graph = [](Node function) { return function.is<Graph>(); };
  // In v0.26 only the parser's namespace has the distributed tensors.
  const std::string_view relax_import = is_for_v26_ && global_infos(module, "mesh")
                                            ? "from tvm.script.parser import relax as R\n"
                                            : "from tvm.script import relax as R\n";
  out_ = fmt::format("{}{}\nfrom tvm.script import ir as I\n{}from tvm.script import {} as T\n\n\n",
                     kDialectComment, is_for_v26_ ? "v0.26" : "v0.18",
                     std::any_of(module.begin(), module.end(), is_graph) ? relax_import : "",
                     is_for_v26_ ? "tirx" : "tir") +
         out_;
  line(extras.empty() ? "@I.ir_module" : call("@I.ir_module", extras));
  line("class Module:");
  ++indent_;
  const size_t start = out_.size();
  if (const Node attrs = module.attr("attrs")) line(call("I.module_attrs", {text(attrs)}));
  if (const Node infos = module.attr("infos")) line(call("I.module_global_infos", {text(infos)}));
  for (const Node each : module) {
    if (out_.size() != start) out_ += '\n';
    function(each);
  }
  if (out_.size() == start) line("pass");
  return std::move(out_);
}

// A signature can mention earlier parameters, and plain symbols, which open the body.
bool Printer::fits_signature(Node function) const {
  std::unordered_set<Node> later(function[0].begin(), function[0].end());
  const auto is_awkward = [&](Node entity) {
    return later.contains(entity) || !entity.is<Var>() || !entity.type().is<DataType>() ||
           !is_plain(entity);
  };
  for (const Node param : function[0]) {
    if (has_payload(param) || (param.is<Buffer>() && function.is<Graph>())) return false;
    if (param.is<Var>() &&
        (any_entity(param.type(), is_awkward) || any_entity(map(param.attrs()), is_awkward))) {
      return false;
    }
    later.erase(param);
  }
  return true;
}

Texts Printer::parameters(Node function) {
  Texts params(function[0].size());
  if (!fits_signature(function)) {
    for (size_t index = 0; index < params.size(); ++index)
      params[index] = entity(function[0][index]);
    return params;
  }
  in_signature_ = true;
  for (size_t index = 0; index < params.size(); ++index) {
    const Node param = function[0][index];
    if (!param.is<Var>()) continue;
    const std::string stated = annotation(param);
    params[index] = names_.name(param) + ": " + stated;
  }
  in_signature_ = false;
  std::vector<std::pair<Buffer, std::string>> matched;
  std::unordered_set<Node> pointers;
  for (size_t index = 0; index < params.size(); ++index) {
    const Buffer buffer(function[0][index]);
    if (!buffer) continue;
    if (pointers.insert(buffer.data()).second && is_static(buffer) && owns_data(buffer)) {
      const std::string stated = call("T.Buffer", buffer_arguments(buffer, true));
      params[index] = name_buffer(buffer) + ": " + stated;
    } else {
      matched.emplace_back(buffer, names_.unique(sanitized(names_.name(buffer)) + "_handle"));
      params[index] = matched.back().second + ": T.handle";
    }
  }
  for (const auto& [buffer, handle] : matched) {
    const bool is_own = owns_data(buffer);
    Texts arguments = buffer_arguments(buffer, is_own);
    arguments.insert(arguments.begin(), handle);
    const std::string name = entity(buffer);
    if (is_own) names_.alias(buffer.data(), name + ".data");
    line(name + " = " + call("T.match_buffer", arguments));
  }
  return params;
}

void Printer::function(Node function) {
  const size_t mark = names_.mark();

  loops_.clear();
  in_graph_ = function.is<Graph>();
  const std::string& name = functions_[function.text()].first;

  // Whatever the header needs declared goes into the body, so that is written first.
  std::string before = std::exchange(out_, {});
  ++indent_;
  const Texts params = parameters(function);
  in_signature_ = true;
  const std::string result = function.type() ? " -> " + text(function.type())
                             : in_graph_     ? " -> None"
                                             : "";
  in_signature_ = false;
  Texts options;
  if (is_for_v26_ && !in_graph_) options.emplace_back("s_tir=True");
  if (function.attr("hidden").integer() != 0) options.emplace_back("private=True");
  if (name != function.text()) options.push_back("_text=" + in_quotes(function.text()));
  add_payload(function, options);
  add_attributes(function, options, {"attrs", "hidden"});
  if (const Node attrs = function.attr("attrs")) {
    line(call(in_graph_ ? "R.func_attr" : "T.func_attr", {text(attrs)}));
  }
  statements(function[1], Place::kFunction);
  for (const auto& [keyword, part] :
       {std::pair("_params=", function[0]), {"_body=", function[1]}}) {
    Texts extras;
    add_payload(part, extras);
    add_attributes(part, extras);

    if (!extras.empty())
      options.push_back(keyword + call("T.node", {in_quotes(part.kind_name()), joined(extras)}));
  }
  if (out_.empty()) line("pass");
  --indent_;
  const std::string body = std::exchange(out_, std::move(before));

  const std::string_view decorator = in_graph_ ? "@R.function" : "@T.prim_func";
  line(options.empty() ? std::string(decorator) : call(decorator, options));
  if (const std::string header = call("def " + name, params) + result + ":";
      header.size() + 4 <= kLongestHeader || params.empty()) {
    line(header);
  } else {
    line("def " + name + "(");
    for (const std::string& param : params) line("    " + param + ",");
    line(")" + result + ":");
  }
  out_ += body;
  names_.leave_to(mark);
}

}  // namespace tenon::tvmscript
