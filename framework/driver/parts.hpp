// The components that a pipeline leads to, each with the options that it will get.
#pragma once

#include <string_view>
#include <vector>

#include "driver/compilation.hpp"

namespace tenon::kernel {

struct Part {
  const Component* component;
  Use use;

  // Whether the setting is for one of this part's options.
  [[nodiscard]] bool takes(const Setting& setting) const;
};

class Parts {
 public:
  explicit Parts(const Compilation& compilation) : compilation_(compilation) {}

  // Also adds the components that its options name, as a device names another to do part of its
  // work. Nothing is added for an open choice or a missing plugin.
  void add(std::string_view interface, const Use& use);

  // The pipeline's allocator, or else the default one.
  void add_allocator();

  // All that the pipeline lists, but for the allocator.
  void add_listed();

  // Each component of this interface that a setting names, whether the pipeline lists it or not.
  void add_named_by_settings(std::string_view interface);

  [[nodiscard]] auto begin() const { return parts_.begin(); }
  [[nodiscard]] auto end() const { return parts_.end(); }

 private:
  void add_unless_present(const Component& component);

  const Compilation& compilation_;
  std::vector<Part> parts_;
};

}  // namespace tenon::kernel
