// Reads a number as a program that gives it.
#include <charconv>
#include <tenon/sdk.hpp>

namespace {

using namespace tenon;

Node read_number(std::string_view /*path*/, std::string_view contents) {
  const std::string_view digits = contents.substr(0, contents.find_last_not_of(" \r\n") + 1);
  const char* const end = digits.data() + digits.size();
  int32_t number = 0;
  const auto [next, error] = std::from_chars(digits.data(), end, number);
  if (error != std::errc() || next != end) throw Error("this is not a number of 32 bits");
  const Buffer result = buffer("number", integer_list({1}), kInt32);
  const Node body = store(result, {integer(0)}, integer(number));
  return make(Module::kKind, {make(Func::kKind, {list({result}), body}, {}, {}, "main")});
}

}  // namespace

TENON_PLUGIN(R"(
name = 'PLUGIN_NAME'
version = '0.1.0'
help = 'Provides one importer.'

[importer.PLUGIN_NAME]
help = 'Reads a number as a program that gives it.'
extensions = ['.PLUGIN_LOWER_NAME']
pipeline = 'host'
)",
             importer<read_number>("PLUGIN_NAME"));
