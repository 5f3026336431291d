#include <gtest/gtest.h>

#include <tenon/draft/function_names.hpp>

#include "probe.hpp"

namespace tenon::test {
namespace {

TEST(FunctionNames, AvoidTheModulesAndEachOther) {
  std::vector<std::string> given;
  const std::string failure = run_as_pass([&](Node module) {
    FunctionNames names(
        module.with_operands({module[0].with_text("f_1"), module[0].with_text("g")}));
    for (const char* stem : {"f", "f", "g", "f_2", "f"}) given.push_back(names.fresh(stem));
    return module;
  });
  EXPECT_EQ(failure, "");
  EXPECT_EQ(given, (std::vector<std::string>{"f", "f_2", "g_1", "f_2_1", "f_3"}));
}

}  // namespace
}  // namespace tenon::test
