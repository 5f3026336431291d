// The recognisers of tenon/draft/nests.hpp.
#include <gtest/gtest.h>

#include <cmath>
#include <tenon/analysis/simplify.hpp>
#include <tenon/draft/nests.hpp>

#include "probe.hpp"

namespace tenon::test {
namespace {

using namespace analysis;

// Nodes exist only within a pass.
struct Parts {
  Node i = var("i");
  Node j = var("j");
  Buffer sums = buffer("S", integer_list({64}), kFloat32);
  Node s = load(sums, {i + j});
  Node x = load(buffer("X", integer_list({8}), kFloat32), {i});
  Node y = load(buffer("Y", integer_list({8}), kFloat32), {j});

  [[nodiscard]] Node set(Node value) const { return store(sums, {i + j}, value); }
  [[nodiscard]] Nodes terms_of(Node value) const { return update_of(set(value)).value().terms; }
};

void with_parts(const std::function<void(const Parts&)>& checks) {
  bool has_run = false;
  const std::string failure = run_as_pass([&](Node module) {
    checks(Parts());
    has_run = true;
    return module;
  });
  EXPECT_EQ(failure, "");
  EXPECT_TRUE(has_run);
}

TEST(Updates, HaveTheirTargetAnywhereInOneOperation) {
  with_parts([](const Parts& p) {
    EXPECT_EQ(p.terms_of(p.s + p.x), Nodes{p.x});
    EXPECT_EQ(p.terms_of(p.x * p.s), Nodes{p.x});
    EXPECT_EQ(p.terms_of((p.x + p.s) + p.y), (Nodes{p.x, p.y}));
    EXPECT_EQ(p.terms_of(load(p.sums, {p.j + p.i}) + p.x), Nodes{p.x});
    const Node bracket = p.x + p.y;
    EXPECT_EQ(p.terms_of(p.s + bracket), Nodes{bracket});
    EXPECT_TRUE(equal(update_of(p.set(p.x + (p.y + p.s))).value().term(), bracket));
  });
}

TEST(Updates, SayWhetherTheTargetComesLast) {
  with_parts([](const Parts& p) {
    const auto is_last = [&](Node value) {
      return update_of(p.set(value)).value().has_target_last;
    };
    EXPECT_TRUE(is_last(binary<Max>(p.x, binary<Max>(p.y, p.s))));
    EXPECT_FALSE(is_last(binary<Max>(p.s, p.x)));
    EXPECT_FALSE(is_last(binary<Max>(p.x, binary<Max>(p.s, p.y))));
    EXPECT_FALSE(is_last(binary<Max>(binary<Max>(p.x, p.s), p.y)));
  });
}

TEST(Updates, AreNotOtherStores) {
  with_parts([](const Parts& p) {
    const Node other = load(p.sums, {p.i});
    for (const Node value : {p.s, p.x + p.y, p.s - p.x, p.s * p.y + p.x, p.s + p.s, p.s + other,
                             other + p.x, make(Fma::kKind, {p.s, p.x, p.y})}) {
      EXPECT_FALSE(update_of(p.set(value)));
    }
    const Node moving = cast(kInt32, other);
    EXPECT_FALSE(update_of(store(p.sums, {moving}, load(p.sums, {moving}) + p.x)));
    EXPECT_FALSE(update_of(evaluate(p.s + p.x)));
    EXPECT_FALSE(update_of({}));
  });
}

TEST(Updates, HaveIdentities) {
  with_parts([](const Parts& /*unused*/) {
    EXPECT_EQ(identity_of(Add::kKind, kFloat16), real(0, kFloat16));
    EXPECT_EQ(identity_of(Mul::kKind, kInt64), integer(1, kInt64));
    EXPECT_EQ(identity_of(Min::kKind, kInt8), integer(127, kInt8));
    EXPECT_EQ(identity_of(Max::kKind, kInt64), integer(INT64_MIN, kInt64));
    EXPECT_EQ(identity_of(Min::kKind, kUInt32), integer(UINT32_MAX, kUInt32));
    EXPECT_EQ(identity_of(Max::kKind, kUInt8), integer(0, kUInt8));
    EXPECT_EQ(identity_of(Max::kKind, kFloat32), real(-HUGE_VAL));
    EXPECT_EQ(identity_of(And::kKind, kBool), boolean(true));
    EXPECT_FALSE(identity_of(Sub::kKind, kInt32));
  });
}

TEST(Products, AreSumsOfTwoElements) {
  with_parts([](const Parts& p) {
    const Node half = load(buffer("H", integer_list({8}), kFloat16), {p.j});
    for (const Node value : {p.s + p.x * p.y, p.x * p.y + p.s, make(Fma::kKind, {p.x, p.y, p.s})}) {
      const Product product = product_of(p.set(value)).value();
      EXPECT_EQ((Nodes{product.a, product.b}), (Nodes{p.x, p.y}));
    }
    EXPECT_EQ(product_of(p.set(p.s + p.x * cast(kFloat32, half))).value().b, half);
    for (const Node value : {p.s + p.x, p.s * (p.x * p.y), p.s + p.x * 2, p.s + p.x * p.y + p.x})
      EXPECT_FALSE(product_of(p.set(value)));
  });
}

TEST(Nests, HaveConstantStrides) {
  with_parts([](const Parts& p) {
    Bounds bounds;
    EXPECT_EQ(stride_of(p.j - p.i * 3, p.i, bounds), -3);
    EXPECT_EQ(stride_of(p.j, p.i, bounds), 0);
    EXPECT_EQ(stride_of(p.i * p.j, p.i, bounds), std::nullopt);
  });
}

TEST(Nests, EndAtALoopThatIsNotOfTheRectangle) {
  with_parts([](const Parts& p) {
    const auto depth_with = [&](Node stop, Node beside = {}) {
      const Node inner = for_loop(p.j, integer(0), stop, p.set(p.x));
      Bounds bounds;
      return rectangle_in({{}, seq({for_loop(p.i, integer(0), integer(8), seq({inner, beside}))})},
                          bounds)
          .size();
    };
    EXPECT_EQ(depth_with(var("n")), 2);
    EXPECT_EQ(depth_with(p.i), 1);
    EXPECT_EQ(depth_with(cast(kInt32, load(p.sums, {integer(0)}))), 1);
    EXPECT_EQ(depth_with(integer(8), evaluate(p.x)), 1);
  });
}

TEST(Nests, NumberTheirPointsRowByRow) {
  with_parts([](const Parts& p) {
    const Counters counters{{p.i, integer(3)}, {p.j, integer(8)}};
    Bounds bounds;
    EXPECT_EQ(points_of(counters, kInt64), integer(24, kInt64));
    const Substitution values = values_at(counters, integer(5), 4, integer(1));  // point 21
    EXPECT_EQ(simplify(values.at(p.i), bounds), integer(2));
    EXPECT_EQ(simplify(values.at(p.j), bounds), integer(5));
    EXPECT_EQ(index_type(counters), kInt32);
    EXPECT_EQ(index_type({{p.i, integer(1 << 16)}, {p.j, integer(1 << 15)}}), kInt64);
  });
}

}  // namespace
}  // namespace tenon::test
