// Arithmetic on the extents of tensors, which may hold symbols. Link tenon::tensors.
//
//   const Extent n(symbol);
//   floor_div(n * 12 * 32, n * 32) == 12;  // true
//
// A symbol is never negative. A result that does not fit 64 bits is an Error.
#pragma once

#include <concepts>
#include <map>
#include <optional>
#include <string>
#include <tenon/sdk.hpp>
#include <vector>

namespace tenon::tensors {

// Orders trees by their structure. Variables differ by identity, and blobs by their bytes.
struct ByStructure {
  bool operator()(Node a, Node b) const;
  bool operator()(const Nodes& a, const Nodes& b) const;
};

// A polynomial in one normal form. Its atoms are symbols, quotients, minima and maxima.
class Extent {
 public:
  template <std::integral Integer = int>
  Extent(Integer value = 0) : constant_(static_cast<int64_t>(value)) {}
  explicit Extent(Node expression);

  // A constant is a bare number, and a symbol is itself. Anything else is an int64.
  [[nodiscard]] Node node() const;
  [[nodiscard]] std::optional<int64_t> constant() const;
  [[nodiscard]] std::string text() const;

  // Either may be infinite.
  [[nodiscard]] double lowest() const { return range().first; }
  [[nodiscard]] double highest() const { return range().second; }

  // Whether the two are equal whatever the symbols are.
  friend bool operator==(const Extent& a, const Extent& b);

  friend Extent operator+(Extent a, const Extent& b);
  friend Extent operator*(const Extent& a, const Extent& b);
  friend Extent floor_div(const Extent& a, const Extent& positive);
  friend Extent least(const Extent& a, const Extent& b);
  friend Extent most(const Extent& a, const Extent& b);

 private:
  using Range = std::pair<double, double>;

  static Extent atom(Node node);
  static Range range_of_atom(Node node);
  [[nodiscard]] Range range() const;
  [[nodiscard]] std::optional<Extent> divided_exactly(const Extent& divisor) const;
  [[nodiscard]] Extent divided(int64_t divisor) const;
  void add_term(const Nodes& atoms, int64_t factor);

  int64_t constant_ = 0;
  std::map<Nodes, int64_t, ByStructure> terms_;
};

Extent operator+(Extent a, const Extent& b);
Extent operator-(const Extent& a, const Extent& b);
Extent operator*(const Extent& a, const Extent& b);
Extent floor_div(const Extent& a, const Extent& positive);
Extent ceil_div(const Extent& a, const Extent& positive);
Extent least(const Extent& a, const Extent& b);
Extent most(const Extent& a, const Extent& b);

using Shape = std::vector<Extent>;

Shape to_shape(Node extents);
Node to_list(const Shape& shape);
std::string to_text(const Shape& shape);

// The product of the extents in [first, last).
Extent count_of(const Shape& shape, size_t first = 0, size_t last = SIZE_MAX);

// As in NumPy. Extents that are not provably equal, or 1, are an Error.
Shape broadcast_shapes(Shape a, Shape b);

}  // namespace tenon::tensors
