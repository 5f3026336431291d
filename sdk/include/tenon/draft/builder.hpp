// Writes the body of one func, statement by statement.
#pragma once

#include <functional>
#include <tenon/sdk.hpp>
#include <vector>

namespace tenon::builder {

// Consecutive elements of a buffer of one dimension.
Node load_lanes(Node buffer, Node first, int64_t lanes);
Node store_lanes(Node buffer, Node first, Node value);

// One value in a C local.
class Local {
 public:
  explicit Local(Buffer storage) : storage_(storage) {}
  [[nodiscard]] Node get() const { return load(storage_, {integer(0)}); }
  [[nodiscard]] Node set(Node value) const { return store(storage_, {integer(0)}, value); }

 private:
  Buffer storage_;
};

class Nest {
 public:
  using Body = std::function<void(Node)>;
  using Branch = std::function<void()>;

  void add(Node statement) { open_.back().push_back(statement); }

  // A variable for the value, unless it is as cheap to repeat.
  Node bind(std::string_view name, Node value);
  Local local(std::string_view name, Node initial);

  // A loop that runs never or once is not written as one.
  void loop(std::string_view name, Node start, Node stop, const Body& body);
  void loop(std::string_view name, int64_t count, const Body& body);

  // With `is_parallel`, threads may share the iterations.
  void loop(std::string_view name, int64_t count, bool is_parallel, const Body& body);

  // On the stack, and for the rest of the current body. It must not be larger than kLargestLocal.
  Buffer local_array(std::string_view name, int64_t count, DType element);
  static constexpr int64_t kLargestLocal = 64 << 10;

  // Without a condition, only `then` is written.
  void branch(Node condition, const Branch& then, const Branch& otherwise);

  // Covers `count` elements with `body(first, lanes)`, in vectors of at most `widest` lanes. The
  // last vector may overlap the one before it, so the body must not read what it writes.
  void cover(int64_t count, int64_t widest, const std::function<void(Node, int64_t)>& body);

  // These are declared at the top of the func.
  Buffer view(Buffer of, const std::vector<int64_t>& shape);
  Buffer scratch(std::string_view name, int64_t count, DType element);
  template <typename Element>
  Buffer constant(std::string_view name, DType element, const std::vector<Element>& values) {
    const Node shape = integer_list({std::ssize(values)});
    return constant(name, blob(tensor_type(shape, element), std::span(values)));
  }

  [[nodiscard]] Node finish() const;

 private:
  Node statements_of(const Branch& write);
  Buffer constant(std::string_view name, Node contents);

  Nodes declarations_;
  std::vector<Nodes> open_ = std::vector<Nodes>(1);  // the bodies being written, outermost first
};

}  // namespace tenon::builder
