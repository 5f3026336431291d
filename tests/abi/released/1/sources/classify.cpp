// A host application in C++. It compiles the example model with a pass of its own, and runs it on a
// picture in the host's own memory. Given buffers too, it starts a long search for their offsets,
// and cancels it from another thread.
//
//   classify examples/model/model.tflite [buffers.csv]
#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <future>
#include <tenon/hosted.hpp>
#include <tenon/sdk.hpp>

namespace {

constexpr int64_t kSide = 16;
constexpr std::array kNames{"horizontal", "vertical", "falling", "rising"};

tenon::Node count_functions(tenon::Node module) {
  tenon::metric("functions", static_cast<double>(module.size()));
  return module;
}

void on_event(const TenonEvent& event) {
  const std::string_view name = event.name;
  if (event.type == TENON_EVENT_WARNING) std::fprintf(stderr, "%s\n", event.text);
  if (event.type == TENON_EVENT_METRIC && (name == "functions" || name == "pack.height"))
    std::fprintf(stderr, "%s: %.0f\n", event.name, event.value);
}

TenonArgument int8_tensor(void* data, std::span<int64_t> shape) {
  const auto rank = static_cast<int>(shape.size());
  return {nullptr, {data, {kDLCPU, 0}, rank, {kDLInt, 8, 1}, shape.data(), nullptr, 0}};
}

void classify(const tenon::host::Context& context, const std::string& model) {
  std::array<int8_t, kSide * kSide> picture{};
  for (size_t at = 0; at < picture.size(); ++at) picture[at] = at % kSide % 6 < 3 ? 60 : -60;
  std::array<int8_t, kNames.size()> scores{};
  std::array<int64_t, 4> picture_shape{1, kSide, kSide, 1};
  std::array<int64_t, 2> scores_shape{1, kNames.size()};

  auto instance = context.compile({.input = model, .passes = {"count-functions"}}).instantiate();
  instance.bind({int8_tensor(picture.data(), picture_shape)},
                {int8_tensor(scores.data(), scores_shape)});
  instance.run();
  const auto best = std::max_element(scores.begin(), scores.end()) - scores.begin();
  std::printf("The stripes are %s.\n", kNames.at(best));
}

// It would take hours. Once cancelled, it gives the best plan so far.
void plan(const tenon::host::Context& context, const std::string& buffers) {
  auto search = std::async(std::launch::async, [&] {
    return context.compile({.input = buffers, .settings = {"plan-pools.effort=10000"}});
  });
  while (search.wait_for(std::chrono::seconds(1)) == std::future_status::timeout) context.cancel();
  search.get();
}

}  // namespace

int main(int count, char** words) {
  try {
    const tenon::host::Context context({}, on_event);
    tenon::host::add_plugin(context, "name = 'classify'\n[pass.count-functions]\n",
                            {tenon::pass<count_functions>("count-functions")});
    classify(context, count > 1 ? words[1] : "");
    if (count > 2) plan(context, words[2]);
    return 0;
  } catch (const std::exception& failure) {
    std::fprintf(stderr, "%s\n", failure.what());
    return 1;
  }
}
