// A setting in an argument is meant for this work, so something that does this work must read it.
// A pipeline file serves many commands and inputs, so it is enough that it lists the reader.
#include "driver/unused_settings.hpp"

#include <fmt/core.h>
#include <tenon/codegen.h>
#include <tenon/device.h>
#include <tenon/printer.h>
#include <tenon/reporter.h>

#include <algorithm>
#include <tenon/module.hpp>

#include "driver/generators.hpp"
#include "driver/instance.hpp"
#include "driver/options.hpp"
#include "driver/parts.hpp"

namespace tenon::kernel {
namespace {

bool device_takes_an_allocator(Compilation& compilation) {
  const Use& use = compilation.pipeline.device;
  if (use.name.empty()) return false;
  try {
    return raw_memory_of(compilation.require(TENON_DEVICE, use)) != nullptr;
  } catch (const Failure&) {
    return true;  // a device that cannot be loaded matters only to the work that needs it
  }
}

// Asking the device loads its plugin, which a build need not do otherwise.
bool allocator_is_configured(const Compilation& compilation) {
  const Pipeline& pipeline = compilation.pipeline;
  Parts allocator(compilation);
  allocator.add_allocator();
  for (const Part& part : allocator) {
    for (const Setting& setting : pipeline.settings) {
      if (part.takes(setting)) return true;
    }
  }
  return !pipeline.allocator.options.empty() || pipeline.choices.contains("run.allocator");
}

void add_service(Parts& parts, const Compilation& compilation, std::string_view interface) {
  Use use = compilation.service(interface);
  if (const Component* provider = compilation.registry.find(interface, use.name))
    use.name = provider->name;
  parts.add(interface, use);
}

void add_generators(Parts& parts, const Compilation& compilation, Node module) {
  if (!module) return;
  parts.add(TENON_CODEGEN, compilation.pipeline.codegen);
  for (const Use& other :
       other_generators(compilation, with_pipelines_generator(compilation, module)))
    parts.add(TENON_CODEGEN, other);
}

// What has been called so far, and what the host may yet have called.
std::vector<Part> working_parts(const Compilation& compilation, const Work& work, bool allocates) {
  Parts parts(compilation);
  if (work.runs) {
    add_generators(parts, compilation, work.module);
    parts.add(TENON_DEVICE, compilation.pipeline.device);
    if (allocates) parts.add_allocator();
  }
  add_service(parts, compilation, TENON_PRINTER);
  if (compilation.gathers_report) add_service(parts, compilation, TENON_REPORTER);
  // There is no telling which services a device will ask for.
  for (const auto& [interface, use] : compilation.pipeline.services) parts.add(interface, use);
  std::vector<Part> all(parts.begin(), parts.end());
  for (const auto& [component, alias] : compilation.called)
    all.push_back({component, {component->name, alias, {}, {}}});
  return all;
}

std::vector<Part> listed_parts(const Compilation& compilation, const Work& work, bool allocates) {
  Parts parts(compilation);
  parts.add_listed();
  add_generators(parts, compilation, work.module);
  if (allocates) parts.add_allocator();
  return {parts.begin(), parts.end()};
}

bool is_taken(const Setting& setting, const std::vector<Part>& parts) {
  return std::any_of(parts.begin(), parts.end(),
                     [&](const Part& part) { return part.takes(setting); });
}

// Such as `run.device=qemu`.
bool is_followed(const Setting& choice, const std::vector<Part>& working, const Work& work) {
  if (choice.target == "verify") return work.verifies;
  return std::any_of(working.begin(), working.end(), [&](const Part& part) {
    return part.use.alias == choice.target && part.component->name == choice.value.text;
  });
}

}  // namespace

void warn_of_unused_settings(Compilation& compilation, const Work& work) {
  const Pipeline& pipeline = compilation.pipeline;
  const auto warn_of = [&](const Setting& setting, std::string_view target) {
    const std::string message =
        fmt::format("nothing here uses the setting '{}.{}'", target, setting.value.key);
    compilation.context->send(TENON_EVENT_WARNING, std::string(target),
                              located(setting.value.key_place, "warning", message));
  };
  const bool allocates =
      !allocator_is_configured(compilation) || device_takes_an_allocator(compilation);
  const std::vector<Part> working = working_parts(compilation, work, allocates);
  const std::vector<Part> listed = listed_parts(compilation, work, allocates);
  for (const Setting& setting : pipeline.settings) {
    if (setting.is_general || is_taken(setting, working)) continue;
    if (!setting.value.key_place.is_argument && is_taken(setting, listed)) continue;
    // One with an unknown target has had its own message.
    if (!targets_of(compilation, setting).empty()) warn_of(setting, setting.target);
  }
  for (const Setting& option : pipeline.allocator.options) {
    if (!allocates && !option.is_general) warn_of(option, pipeline.allocator.name);
  }
  for (const auto& [path, choice] : pipeline.choices) {
    if (!is_followed(choice, working, work)) warn_of(choice, choice.target);
  }
}

}  // namespace tenon::kernel
