#include "driver/parts.hpp"

#include <tenon/allocator.h>

#include <algorithm>

#include "driver/options.hpp"

namespace tenon::kernel {

bool Part::takes(const Setting& setting) const {
  return (setting.target == component->name || setting.target == use.alias) &&
         declaration_of(*component, setting.value.key) != nullptr;
}

void Parts::add(std::string_view interface, const Use& use) {
  const Component* component =
      use.name.empty() ? nullptr : compilation_.registry.find(interface, use.name);
  if (component == nullptr) return;
  parts_.push_back({component, use});
  for (const auto& [key, value] : options_for(compilation_.pipeline, *component, use).attrs()) {
    if (value.text().empty()) continue;
    for (const Component* named : compilation_.registry.named(value.text()))
      add_unless_present(*named);
  }
}

void Parts::add_allocator() {
  Use use = compilation_.pipeline.allocator;
  if (use.name.empty()) use.name = compilation_.registry.name_marked(TENON_ALLOCATOR, "default");
  add(TENON_ALLOCATOR, use);
}

void Parts::add_listed() {
  for (const auto& [interface, use] : uses_of(compilation_.pipeline)) {
    if (interface != TENON_ALLOCATOR) add(interface, *use);
  }
}

void Parts::add_named_by_settings(std::string_view interface) {
  for (const Setting& setting : compilation_.pipeline.settings) {
    if (const Component* named = compilation_.registry.find(interface, setting.target))
      add_unless_present(*named);
  }
}

void Parts::add_unless_present(const Component& component) {
  const auto is_it = [&](const Part& part) { return part.component == &component; };
  if (std::any_of(parts_.begin(), parts_.end(), is_it)) return;
  const Use chosen = compilation_.service(component.interface);
  add(component.interface,
      chosen.name == component.name ? chosen : Use{component.name, "", {}, {}});
}

}  // namespace tenon::kernel
