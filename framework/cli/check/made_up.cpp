// A program for a kind that no sample uses, made up from the kind's signature.
#include <tenon/sdk.hpp>

#include "check/rule.hpp"

namespace tenon::cli::check {
namespace {

constexpr int64_t kMadeUpElements = 256;

class MadeUpProgram {
 public:
  MadeUpProgram(TenonKind kind, DType dtype) : node_(kind), dtype_(dtype) {}

  Node make_module() {
    const TenonKindInfo& info = *kind_info(node_.kind);
    const std::string_view category = from_abi(info.category);
    if (category != "expr" && category != "stmt") return {};
    for (const TenonField& field : fields_of(info))
      has_pointers_ = has_pointers_ || from_abi(field.accepts) == "ptr";
    for (const TenonField& field : fields_of(info)) {
      if (!add(field)) return {};
    }
    if (from_abi(info.type_rule) == "given") node_.type = data_type(dtype_);
    Node use = node_.make();
    if (category == "expr") {
      if (use.dtype().is_handle() || use.dtype().lanes != 1) return {};
      use = use.dtype().is_void() ? evaluate(use) : store(add_param(use.dtype()), {counter_}, use);
    }
    // What works in place is done once, as its values could else grow until they are not exact.
    body_.push_back(
        for_loop(counter_, integer(0), integer(has_pointers_ ? 1 : kMadeUpElements), use));
    return make(Module::kKind, {make(Func::kKind, {list(params_), seq(body_)}, {}, {}, "main")});
  }

 private:
  // False if the field needs a value that cannot be made up.
  bool add(const TenonField& field) {
    const bool is_attribute = (field.flags & TENON_FIELD_ATTR) != 0;
    const bool is_optional = (field.flags & TENON_FIELD_OPTIONAL) != 0;
    if (is_attribute && (is_optional || field.fallback != 0)) return true;
    const Node value = (field.flags & TENON_FIELD_LIST) != 0
                           ? Node()
                           : value_of(from_abi(field.accepts), is_attribute);
    if (is_attribute) {
      node_.attrs.emplace_back(from_abi(field.name), value);
    } else {
      node_.operands.push_back(value);
    }
    return value || is_optional;
  }

  Node value_of(std::string_view accepted, bool is_attribute) {
    if (accepted == "int" || accepted == "size") return integer(3);
    if (accepted == "float") return real(1.5);
    if (accepted == "flag") return boolean(true);
    if (is_attribute) return {};
    if (accepted == "ptr") return storage();
    if (accepted == "cond" || accepted == "mask") return binary<Lt>(input(kInt32), integer(0));
    if (accepted == "same")
      return node_.operands.empty() ? Node() : input(node_.operands.back().dtype());
    if (accepted == "real") return input(kFloat32);
    if (accepted == "index" || accepted == "integer" || accepted == "bits") return input(kInt32);
    return accepted == "number" || accepted == "expr" || accepted == "any" ? input(dtype_) : Node();
  }

  Buffer add_param(DType element) {
    const std::string name = "tensor" + std::to_string(params_.size());
    return Buffer(params_.emplace_back(buffer(name, integer_list({kMadeUpElements}), element)));
  }

  // Beside a pointer, an integer is likely to be a count or an offset, so it is small and round.
  Node input(DType element) {
    if (has_pointers_ && element.is_integer())
      return integer(16 * (std::ssize(node_.operands) + 1), element);
    return load(add_param(element), {counter_});
  }

  // What a pointer leads to is unknown. Whole floats are exact in arithmetic of either sort, so
  // their bits are compared.
  Node storage() {
    const Buffer words = add_param(kInt32);
    const Node at = var("at");
    const Node number = cast(kFloat32, binary<FloorMod>(at * 7 + std::ssize(params_), 23) - 11);
    body_.push_back(for_loop(at, integer(0), integer(kMadeUpElements),
                             store(words, {at}, reinterpret(kInt32, number))));
    return address_of(words, {integer(0)});
  }

  Draft node_;
  DType dtype_;
  bool has_pointers_ = false;
  Node counter_ = var("i");
  Nodes params_;
  Nodes body_;
};

}  // namespace

Node program_using(TenonKind kind, DType dtype) { return MadeUpProgram(kind, dtype).make_module(); }

}  // namespace tenon::cli::check
