// Brings a new node into its one normal form, so that readers need not handle several.
// It tolerates ill-formed nodes: the verifier has the context to explain those.
#include <algorithm>
#include <tenon/call.hpp>

#include "ir/ir.hpp"

namespace tenon::kernel {
namespace {

using Handles = std::vector<TenonNode>;

std::span<const TenonNode> operands_of(const TenonView& view) {
  return {view.operands, view.operand_count};
}

class Maker {
 public:
  Maker(Ir& ir, const TenonView& view) : store_(ir.store), ir_(ir), view_(view) {}

  TenonNode make() {
    check_handles();
    const Kind& kind = ir_.kinds[view_.kind];
    switch (view_.kind) {
      case TENON_KIND_None: return 0;
      case TENON_KIND_Str: return store_.str(from_abi(view_.text));
      case TENON_KIND_DataType: return store_.data_type(DType::unpack(view_.integer));
      case TENON_KIND_Int:
        if (view_.type == 0) return store_.integer(view_.integer);
        return store_.integer(view_.integer, literal_dtype());
      case TENON_KIND_Float:
        return store_.real(view_.real, view_.type == 0 ? kFloat32 : literal_dtype());
      default: break;
    }
    normalize_attrs(kind);
    if (!normalize_operands(kind)) return 0;
    if (view_.kind == TENON_KIND_PointerType) {
      return store_.pointer_type(operands_[0], attr("scope"));
    }
    TenonView normal = view_;
    normal.operands = operands_.data();
    normal.operand_count = operands_.size();
    normal.attrs = attrs_.data();
    normal.attr_count = attrs_.size();
    if (kind.type_rule != "given" && kind.type_rule != "optional") normal.type = infer_type(kind);
    return store_.add(normal);
  }

 private:
  void check_handles() const {
    const auto require = [](bool holds, const char* otherwise) {
      if (!holds) throw std::invalid_argument(otherwise);
    };
    require(view_.kind < ir_.kinds.size(), "an unknown kind");
    require((view_.operands != nullptr || view_.operand_count == 0) &&
                (view_.attrs != nullptr || view_.attr_count == 0) &&
                (view_.text.data != nullptr || view_.text.length == 0),
            "a null pointer");
    require(store_.contains(view_.type) && store_.contains(view_.location.file),
            "an unknown handle");
    for (const TenonNode operand : operands_of(view_)) {
      require(store_.contains(operand), "an unknown handle as an operand");
    }
    for (const TenonAttr& entry : std::span(view_.attrs, view_.attr_count)) {
      require(store_.contains(entry.key) && store_.contains(entry.value) &&
                  store_[entry.key].kind == TENON_KIND_Str,
              "an attribute with an unknown handle, or whose key is not a str");
    }
  }

  [[nodiscard]] DType literal_dtype() const {
    const TenonView& type = store_[view_.type];
    const DType dtype = DType::unpack(type.integer);
    if (type.kind != TENON_KIND_DataType || dtype.bits > 64) {
      throw std::invalid_argument("a number whose type is not a dtype");
    }
    return dtype;
  }

  void normalize_attrs(const Kind& kind) {
    const auto text = [&](const TenonAttr& entry) { return from_abi(store_[entry.key].text); };
    const auto by_key = [&](const auto& a, const auto& b) { return text(a) < text(b); };
    const auto same_key = [](const auto& a, const auto& b) { return a.key == b.key; };
    const auto tidy = [&] {
      std::stable_sort(attrs_.begin(), attrs_.end(), by_key);
      attrs_.erase(std::unique(attrs_.begin(), attrs_.end(), same_key), attrs_.end());
      std::erase_if(attrs_, [](const TenonAttr& entry) { return entry.value == 0; });
    };
    // Reversed, since of equal keys the first survives and the last must count.
    const std::span given(view_.attrs, view_.attr_count);
    attrs_.assign(given.rbegin(), given.rend());
    if (!attrs_.empty()) tidy();
    const size_t count = attrs_.size();
    for (const Field& field : kind.attrs) {
      if (field.fallback != 0) attrs_.push_back({field.key, field.fallback});
    }
    if (attrs_.size() != count) tidy();
  }

  [[nodiscard]] Handles spliced(std::span<const TenonNode> statements) const {
    Handles flat;
    for (const TenonNode statement : statements) {
      const TenonView& view = store_[statement];
      if (view.kind == TENON_KIND_Seq) {
        flat.insert(flat.end(), view.operands, view.operands + view.operand_count);
      } else if (statement != 0) {
        flat.push_back(statement);
      }
    }
    return flat;
  }

  TenonNode wrap(TenonKind kind, const Handles& items, TenonLocation location) {
    TenonView view{};
    view.kind = kind;
    view.location = location;
    view.operands = items.data();
    view.operand_count = items.size();
    return store_.add(view);
  }

  // False if that made the tree too deep.
  bool normalize_operands(const Kind& kind) {
    const auto given = operands_of(view_);
    operands_ = view_.kind == TENON_KIND_Seq ? spliced(given) : Handles(given.begin(), given.end());
    for (size_t index = 0; index < kind.operands.size(); ++index) {
      const Field& field = kind.operands[index];
      if (field.has(TENON_FIELD_REST)) break;
      if (index == operands_.size()) operands_.push_back(0);
      TenonNode& operand = operands_[index];
      if (operand == 0 && field.has(TENON_FIELD_OPTIONAL)) continue;
      const TenonView& view = store_[operand];
      if (field.of == Class::kBody && view.kind != TENON_KIND_Seq) {
        operand = wrap(TENON_KIND_Seq, spliced({&operand, 1}), view.location);
        if (operand == 0) return false;
      } else if (field.has(TENON_FIELD_LIST) && field.accepts == "stmt" &&
                 view.kind == TENON_KIND_List) {
        const Handles flat = spliced(operands_of(view));
        if (!std::equal(flat.begin(), flat.end(), view.operands,
                        view.operands + view.operand_count)) {
          operand = wrap(TENON_KIND_List, flat, view.location);
        }
      } else if (field.has(TENON_FIELD_LIST) && operand == 0) {
        operand = store_.list({});
      }
    }
    return true;
  }

  [[nodiscard]] TenonNode attr(std::string_view key) const {
    for (const TenonAttr& entry : attrs_) {
      if (from_abi(store_[entry.key].text) == key) return entry.value;
    }
    return 0;
  }

  [[nodiscard]] const TenonView& operand(size_t index) const {
    return store_[index < operands_.size() ? operands_[index] : 0];
  }

  [[nodiscard]] const TenonView& item(const TenonView& of, size_t index) const {
    return store_[index < of.operand_count ? of.operands[index] : 0];
  }

  [[nodiscard]] DType dtype_of(const TenonView& view) const {
    const TenonView& type = store_[view.type];
    return type.kind == TENON_KIND_DataType ? DType::unpack(type.integer) : kHandle;
  }

  TenonNode vector_type(DType element, int64_t lanes) {
    if (lanes < 1 || lanes > 0xFFFF) return 0;
    return store_.data_type(element.with_lanes(static_cast<int>(lanes)));
  }

  // 0 if the operands are too wrong to tell.
  TenonNode infer_type(const Kind& kind) {
    const std::string_view rule = kind.type_rule;
    if (rule.empty()) return 0;
    if (rule[0] == '=') {
      for (size_t index = 0; index < kind.operands.size(); ++index) {
        if (kind.operands[index].name == rule.substr(1)) return operand(index).type;
      }
      return 0;
    }
    const DType first = dtype_of(operand(0));
    const TenonView& last = operand(operands_.size() - 1);
    if (rule == "bool") return vector_type(kBool, first.lanes);
    if (rule == "widen") return vector_type(first, last.integer);
    if (rule == "shuffle") return vector_type(dtype_of(item(operand(0), 0)), last.operand_count);
    if (rule == "item") return item(store_[operand(0).type], last.integer).handle;
    if (rule == "element") {
      return vector_type(first,
                         int64_t{first.lanes} * (operands_.size() > 1 ? dtype_of(last).lanes : 1));
    }
    if (rule == "address") {
      const TenonView& pointer = store_[item(operand(0), 0).type];
      const bool is_scoped = pointer.kind == TENON_KIND_PointerType;
      return store_.pointer_type(operand(0).type,
                                 is_scoped ? pointer.attrs[0].value : store_.str("global"));
    }
    if (rule == "tuple") {
      Handles types;
      for (const TenonNode value : operands_) types.push_back(store_[value].type);
      return wrap(TENON_KIND_TupleType, types, view_.location);
    }
    const std::optional<DType> fixed = DType::parse(rule);
    return fixed ? store_.data_type(*fixed) : 0;
  }

  NodeStore& store_;
  const Ir& ir_;
  const TenonView& view_;
  Handles operands_;
  std::vector<TenonAttr> attrs_;
};

}  // namespace

TenonNode Ir::make(const TenonView& view) { return Maker(*this, view).make(); }

}  // namespace tenon::kernel
