// Reading nodes, and making new ones from their parts.
#pragma once

#include <cstddef>
#include <functional>
#include <iterator>
#include <optional>
#include <span>
#include <string_view>
#include <tenon/call.hpp>
#include <tenon/dtype.hpp>
#include <utility>
#include <vector>

namespace tenon {

class Node;
using Nodes = std::vector<Node>;
using Attrs = std::vector<std::pair<std::string_view, Node>>;

namespace detail {
inline constexpr TenonView kNoneView{};
}

// A cheap reference to an immutable node. `==` is identity; see `equal` for structure.
// The default is `none`, which is false, has no operands and no attributes.
// Iterating over a node gives its operands.
class Node {
 public:
  class Iterator {
   public:
    using iterator_category = std::forward_iterator_tag;
    using value_type = Node;
    using difference_type = std::ptrdiff_t;
    using pointer = void;
    using reference = Node;

    Iterator() = default;
    explicit Iterator(const TenonNode* at) : at_(at) {}
    Node operator*() const { return Node(*at_); }
    Iterator& operator++() { return *this = Iterator(at_ + 1); }
    Iterator operator++(int) { return Iterator(at_++); }
    friend bool operator==(Iterator, Iterator) = default;

   private:
    const TenonNode* at_ = nullptr;
  };

  Node() = default;
  explicit Node(TenonNode handle)
      : view_(handle == 0 ? &detail::kNoneView : detail::host->view(detail::state.call, handle)) {}

  explicit operator bool() const { return handle() != 0; }
  friend bool operator==(Node a, Node b) { return a.handle() == b.handle(); }

  [[nodiscard]] const TenonView& view() const { return *view_; }
  [[nodiscard]] TenonNode handle() const { return view_->handle; }
  [[nodiscard]] TenonKind kind() const { return view_->kind; }
  [[nodiscard]] Node type() const { return Node(view_->type); }
  [[nodiscard]] TenonLocation location() const { return view_->location; }
  [[nodiscard]] int64_t integer() const { return view_->integer; }
  [[nodiscard]] double real() const { return view_->real; }
  [[nodiscard]] std::string_view text() const { return from_abi(view_->text); }

  // With the views of tenon/views.hpp: `node.is<Load, Store>()`.
  template <typename... Views>
  [[nodiscard]] bool is() const {
    return (is_kind_of<Views>() || ...);
  }

  [[nodiscard]] const TenonKindInfo& info() const {
    return *detail::host->kind_info(detail::state.call, kind());
  }
  [[nodiscard]] std::string_view kind_name() const { return from_abi(info().name); }
  [[nodiscard]] std::string_view category() const { return from_abi(info().category); }

  // The dtype of a type or of a typed node: a tensor's is its element's, a pointer's is `handle`.
  [[nodiscard]] DType dtype() const {
    const Node of = view_->type != 0 ? type() : *this;
    switch (of.kind()) {
      case TENON_KIND_DataType: return DType::unpack(of.integer());
      case TENON_KIND_PointerType: return kHandle;
      default: return of.is_tensor_type() ? DType::unpack(of[1].integer()) : kVoid;
    }
  }

  // `tensor`, or a plugin's type that also starts with a shape and an element type.
  [[nodiscard]] bool is_tensor_type() const {
    return (*this)[0].kind() == TENON_KIND_List && (*this)[1].kind() == TENON_KIND_DataType &&
           category() == "type";
  }

  [[nodiscard]] std::optional<int64_t> constant() const {
    return kind() == TENON_KIND_Int ? std::optional(integer()) : std::nullopt;
  }

  [[nodiscard]] size_t size() const { return view_->operand_count; }
  [[nodiscard]] Iterator begin() const { return Iterator(view_->operands); }
  [[nodiscard]] Iterator end() const { return Iterator(view_->operands + size()); }

  // None past the last operand.
  Node operator[](size_t index) const {
    return index < size() ? Node(view_->operands[index]) : Node();
  }

  [[nodiscard]] Nodes operands(size_t first = 0) const {
    return first < size() ? Nodes(Iterator(view_->operands + first), end()) : Nodes();
  }

  // The values of a list of integer literals.
  [[nodiscard]] std::vector<int64_t> integers() const {
    std::vector<int64_t> values;
    values.reserve(size());
    for (const Node item : *this) values.push_back(item.integer());
    return values;
  }

  // None if it is absent.
  [[nodiscard]] Node attr(std::string_view key) const {
    for (const TenonAttr& entry : std::span(view_->attrs, view_->attr_count)) {
      if (Node(entry.key).text() == key) return Node(entry.value);
    }
    return {};
  }

  [[nodiscard]] Attrs attrs() const {
    Attrs result;
    for (const TenonAttr& entry : std::span(view_->attrs, view_->attr_count)) {
      result.emplace_back(Node(entry.key).text(), Node(entry.value));
    }
    return result;
  }

  // Edited copies, which keep the location. A copied variable or buffer is a new one.
  [[nodiscard]] Node with_operands(const Nodes& operands) const;
  [[nodiscard]] Node with_operand(size_t index, Node value) const;
  [[nodiscard]] Node with_attr(std::string_view key, Node value) const;  // none removes it
  [[nodiscard]] Node with_text(std::string_view text) const;

 private:
  // A core kind has a fixed number. A plugin's has only a name.
  template <typename View>
  [[nodiscard]] bool is_kind_of() const {
    if constexpr (requires { View::kKind; }) {
      return kind() == View::kKind;
    } else {
      return kind_name() == View::kName;
    }
  }

  const TenonView* view_ = &detail::kNoneView;
};

inline Node make(const TenonView& view) {
  const TenonNode handle = detail::host->make(detail::state.call, &view);
  if (handle == 0 && view.kind != TENON_KIND_None) throw Reported{TENON_FAULT};
  return Node(handle);
}

inline Node str(std::string_view text) {
  TenonView view{};
  view.kind = TENON_KIND_Str;
  view.text = to_abi(text);
  return make(view);
}

// A node's parts, for editing. `Draft(node).make()` is a copy.
struct Draft {
  TenonKind kind = TENON_KIND_None;
  Nodes operands;
  Attrs attrs;  // of two with one key, the later counts
  Node type;
  std::string_view text;
  int64_t integer = 0;
  double real = 0;
  TenonLocation location = detail::state.location;

  explicit Draft(TenonKind new_kind) : kind(new_kind) {}
  explicit Draft(Node from)
      : kind(from.kind()),
        operands(from.operands()),
        attrs(from.attrs()),
        type(keeps_type(from) ? from.type() : Node()),
        text(from.text()),
        integer(from.integer()),
        real(from.real()),
        location(from.location()) {}

  [[nodiscard]] Node make() const {
    std::vector<TenonNode> handles;
    handles.reserve(operands.size());
    for (const Node operand : operands) handles.push_back(operand.handle());
    std::vector<TenonAttr> entries;
    entries.reserve(attrs.size());
    for (const auto& [key, value] : attrs) entries.push_back({str(key).handle(), value.handle()});
    return tenon::make({0, kind, type.handle(), static_cast<uint32_t>(handles.size()),
                        static_cast<uint32_t>(entries.size()), location, handles.data(),
                        entries.data(), integer, real, to_abi(text)});
  }

  // A type that follows from the operands is inferred again.
  static bool keeps_type(Node node) {
    const std::string_view rule = from_abi(node.info().type_rule);
    return rule == "given" || rule == "optional";
  }
};

inline Node make(TenonKind kind, Nodes operands = {}, Attrs attrs = {}, Node type = {},
                 std::string_view text = {}) {
  Draft draft(kind);
  draft.operands = std::move(operands);
  draft.attrs = std::move(attrs);
  draft.type = type;
  draft.text = text;
  return draft.make();
}

inline Node Node::with_operands(const Nodes& operands) const {
  if (operands == this->operands()) return *this;
  Draft draft(*this);
  draft.operands = operands;
  return draft.make();
}

inline Node Node::with_operand(size_t index, Node value) const {
  Nodes changed = operands();
  changed.at(index) = value;
  return with_operands(changed);
}

inline Node Node::with_attr(std::string_view key, Node value) const {
  if (attr(key) == value) return *this;
  Draft draft = *this ? Draft(*this) : Draft(TENON_KIND_Map);
  draft.attrs.emplace_back(key, value);
  return draft.make();
}

inline Node Node::with_text(std::string_view text) const {
  Draft draft(*this);
  draft.text = text;
  return draft.make();
}

// Whether two trees are the same but for locations and the names of what they bind.
inline bool equal(Node a, Node b) {
  return a == b || detail::host->equal(detail::state.call, a.handle(), b.handle()) != 0;
}

// A plugin's kind. If no plugin defines it: an error, or `none`'s number when it is optional.
inline TenonKind find_kind(std::string_view name, Need need = Need::kRequired) {
  const TenonKind kind =
      detail::host->find_kind(detail::state.call, to_abi(name), static_cast<int32_t>(need));
  if (kind == TENON_KIND_None && need == Need::kRequired) throw Reported{TENON_BAD_INPUT};
  return kind;
}

// Null past the last kind.
inline const TenonKindInfo* kind_info(TenonKind kind) {
  return detail::host->kind_info(detail::state.call, kind);
}

inline std::span<const TenonField> fields_of(const TenonKindInfo& info) {
  return {info.fields, info.field_count};
}

// The field that describes an operand, or null if the kind takes no such operand.
inline const TenonField* field_of_operand(const TenonKindInfo& info, size_t index) {
  size_t position = 0;
  for (const TenonField& field : fields_of(info)) {
    if ((field.flags & TENON_FIELD_ATTR) != 0) break;
    if (position++ == index || (field.flags & TENON_FIELD_REST) != 0) return &field;
  }
  return nullptr;
}

// The value of one of the running component's options; none if it is unset and has no default.
inline Node option(std::string_view name) {
  return Node(detail::host->options(detail::state.call)).attr(name);
}

}  // namespace tenon

template <>
struct std::hash<tenon::Node> {
  size_t operator()(tenon::Node node) const noexcept { return node.handle(); }
};
