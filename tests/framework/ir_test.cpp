// The IR as a plugin sees it through the ABI.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <tenon/effects.hpp>

#include "probe.hpp"

namespace tenon::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::StartsWith;

void inspect(const std::function<void()>& checks) {
  bool has_run = false;
  EXPECT_EQ(run_as_pass([&](Node module) {
              checks();
              has_run = true;
              return module;
            }),
            "");
  EXPECT_TRUE(has_run);
}

// The verdict on the probe's module with these statements as its body. x is float32[n, 2].
std::string verdict(const std::function<Node(Buffer x)>& body) {
  return run_as_pass([&](Node module) {
    const Func main(module[0]);
    return module.with_operand(0,
                               main.with_operand(Func::Slot::body, body(Buffer(main.params()[0]))));
  });
}

Node count_up(Node counter, Node body) { return for_loop(counter, integer(0), integer(4), body); }

TEST(Nodes, LiteralsAreInternedWrappedAndRounded) {
  inspect([] {
    EXPECT_EQ(integer(300, kUInt8), integer(44, kUInt8));
    EXPECT_NE(integer(44, kInt8), integer(44, kUInt8));
    EXPECT_EQ(real(0.1).real(), static_cast<double>(0.1F));
    EXPECT_EQ(real(2049, kFloat16).real(), 2048);
    EXPECT_NE(real(0.0), real(-0.0));
    EXPECT_EQ(real(std::nan("1")), real(-std::nan("2")));
    EXPECT_EQ(str(std::string_view("a\0b", 3)).text().size(), 3);
    EXPECT_EQ(pointer_type(kInt8, "shared"), pointer_type(kInt8, "shared"));
    EXPECT_NE(var("i"), var("i"));
  });
}

TEST(Nodes, TakeOneNormalForm) {
  inspect([] {
    const Node step = evaluate(integer(1));
    EXPECT_EQ(seq({step, seq({step, Node(), step})}).size(), 3);
    const If branch(make(If::kKind, {boolean(true), step}));
    EXPECT_TRUE(branch.then().is<Seq>());
    EXPECT_EQ(branch.size(), 3);
    const Node entries =
        map({{"b", integer(1)}, {"a", integer(2)}, {"b", integer(3)}, {"c", Node()}});
    EXPECT_EQ(entries.attrs(), (Attrs{{"a", integer(2)}, {"b", integer(3)}}));
    const Node fill = make(find_kind("probe.fill"), {var("p", kHandle)});
    EXPECT_EQ(fill.attr("sizes").integers(), (std::vector<int64_t>{1, 2}));
    EXPECT_EQ(fill.attr("note").text(), "a, b");
  });
}

TEST(Nodes, InferTheirTypes) {
  inspect([] {
    const Buffer pairs = buffer("pairs", integer_list({8}), kInt8.with_lanes(2), "shared");
    const Node loaded = load(pairs, {ramp(integer(0), 1, 4)});
    EXPECT_EQ(loaded.dtype(), kInt8.with_lanes(8));
    EXPECT_EQ(binary<Lt>(loaded, loaded).dtype(), kBool.with_lanes(8));
    EXPECT_EQ(address_of(pairs, {integer(1)}).type(), pointer_type(kInt8.with_lanes(2), "shared"));
    EXPECT_EQ(binary<Min>(var("a"), var("b")).with_operands({real(1), real(2)}).dtype(), kFloat32);
  });
}

TEST(Equality, IgnoresOnlyTheNamesOfWhatIsBound) {
  inspect([] {
    const Node i = var("i");
    const Node j = var("j");
    const Node k = var("k");
    EXPECT_TRUE(equal(count_up(i, evaluate(i + k)), count_up(j, evaluate(j + k))));
    EXPECT_FALSE(equal(i + 1, j + 1));
    EXPECT_FALSE(equal(count_up(i, evaluate(i + j)), count_up(j, evaluate(j + j))));
    EXPECT_FALSE(
        equal(count_up(i, count_up(j, evaluate(i))), count_up(i, count_up(j, evaluate(j)))));
    EXPECT_FALSE(equal(count_up(i, {}), count_up(i, {}).with_attr("mode", str("unroll"))));
    const Node nest = count_up(i, allocate_buffer(buffer("t", list({i}), kInt8)));
    EXPECT_NE(clone(nest)[0], i);
    EXPECT_TRUE(equal(clone(nest), nest));
  });
}

TEST(Verifier, AcceptsWhatIsValid) {
  EXPECT_EQ(verdict([](Buffer x) {
              const Node i = var("i");
              return seq({let(i, x.shape()[0] - 1), store(x, {i, integer(0)}, real(1)),
                          make(find_kind("probe.fill"), {x.data()})});
            }),
            "");
}

TEST(Verifier, NamesThePluginAndTheCause) {
  const std::vector<std::pair<std::string, std::function<Node(Buffer)>>> cases{
      {"'i' is used but not bound", [](Buffer) { return evaluate(var("i")); }},
      {"'i' is used outside its scope",
       [](Buffer) {
         const Node i = var("i");
         return seq({if_then(boolean(true), let(i, integer(1))), evaluate(i)});
       }},
      {"'i' is bound twice",
       [](Buffer) {
         const Node loop = count_up(var("i"), {});
         return seq({loop, loop});
       }},
      {"'i' is used but not bound",
       [](Buffer) {
         const Node i = var("i");
         return for_loop(i, integer(0), i, {});
       }},
      {"must be int32 like the operand before it, but it is float32",
       [](Buffer) { return evaluate(binary<Add>(integer(1), real(1))); }},
      {"has 2 dimensions, but 1 indices", [](Buffer x) { return evaluate(load(x, {integer(0)})); }},
      {"takes float32 here, but the value is int32",
       [](Buffer x) { return store(x, {integer(0), integer(0)}, integer(1)); }},
      {"did you mean 'parallel'?",
       [](Buffer) { return for_loop(var("i"), integer(0), integer(1), {}, "paralel"); }},
      {"there is no function 'f'",
       [](Buffer) { return evaluate(make(Call::kKind, {global("f")}, {}, data_type(kVoid))); }},
      {"takes 2 arguments, but 0",
       [](Buffer) { return evaluate(make(Call::kKind, {global("main")}, {}, data_type(kVoid))); }},
      {"'to' of 'probe.fill' must be a pointer",
       [](Buffer) { return make(find_kind("probe.fill"), {integer(1)}); }},
      {"must be a 'stmt', but it is int32", [](Buffer) { return integer(1); }},
      {"bytes do not fill its shape",
       [](Buffer) {
         const Node contents =
             make(Blob::kKind, {}, {}, tensor_type(integer_list({2}), kInt32), "abc");
         return make(AllocateConst::kKind, {var("c", kHandle), contents});
       }},
  };
  for (const auto& [cause, body] : cases) {
    EXPECT_THAT(verdict(body),
                AllOf(StartsWith("3: "), HasSubstr("plugin 'probe'"), HasSubstr(cause)));
  }
}

TEST(Misuse, IsAFaultEvenIfThePassCarriesOn) {
  EXPECT_THAT(
      run_as_pass([](Node module) { return Node(123456789) ? Node() : module; }),
      AllOf(StartsWith("3: "), HasSubstr("unknown handle 123456789"), HasSubstr("plugin 'probe'")));
  EXPECT_THAT(run_as_pass([](Node) { return make(99999); }),
              AllOf(StartsWith("3: "), HasSubstr("unknown kind")));
  EXPECT_THAT(run_as_pass([](Node) { return integer(1); }), HasSubstr("a module was expected"));
}

TEST(Limits, TooDeepATreeIsTheInputsError) {
  EXPECT_THAT(run_as_pass([](Node module) {
                Node sum = var("i");
                for (int term = 0; term < 2000; ++term) sum = sum + 1;
                return module;
              }),
              AllOf(StartsWith("1: "), HasSubstr("nested more than 1000 deep")));
}

TEST(Services, AMissingOneSaysWhereItWasSought) {
  inspect([] { EXPECT_FALSE(acquire<void>("acme.oracle/1", "", Need::kOptional)); });
  EXPECT_THAT(run_as_pass([](Node module) {
                return acquire<void>("acme.oracle/1", "", Need::kRequired) ? module : module[0];
              }),
              AllOf(StartsWith("1: "), HasSubstr("acme.oracle/1"), HasSubstr(PROBE_FOLDER)));
}

TEST(SubPipelines, RunAndMayFailWithoutHarm) {
  EXPECT_EQ(run_as_pass([](Node module) {
              EXPECT_THROW(run_passes({"escape"}, module), Reported);
              EXPECT_EQ(run_passes({"echo"}, module).attr("attrs").attr("options").attr("count"),
                        integer(3));
              return module;
            }),
            "");
  EXPECT_THAT(run_as_pass([](Node module) { return run_passes({"call-back"}, module); }),
              HasSubstr("nest without end"));
}

TEST(Effects, FollowAliasesCallsAndMarks) {
  inspect([] {
    const auto pointer = [](std::string_view name) { return var(name, pointer_type(kInt8)); };
    const Node to = pointer("to");
    const Node from = pointer("from");
    const Node callee = make(
        Func::kKind, {list({to, from}), make(find_kind("probe.fill"), {to, from})}, {}, {}, "f");
    const Buffer a = buffer("a", integer_list({4}), kInt8);
    const Nodes params{a, pointer("b"), pointer("c"), pointer("unused")};
    const Node alias = pointer("alias");
    const Node body =
        seq({let(alias, address_of(a, {integer(1)})),
             evaluate(make(Call::kKind, {global("f"), alias, params[1]}, {}, data_type(kVoid))),
             evaluate(make(CallExtern::kKind, {str("g"), params[2]}, {}, data_type(kVoid)))});
    const Func caller(make(Func::kKind, {list(params), body}, {}, {}, "main"));
    EXPECT_EQ(Effects(make(Module::kKind, {callee, caller})).of_params(caller),
              (std::vector<Access>{kWrite, kRead, kRead | kWrite, 0}));
  });
}

}  // namespace
}  // namespace tenon::test
