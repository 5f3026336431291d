// The plugins in a list of folders. Finding them runs none of their code.
#pragma once

#include <tenon/plugin.h>

#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "ir/ir.hpp"
#include "loader/manifest.hpp"

namespace tenon::kernel {

// The given folders, then TENON_PLUGIN_PATH, then the folder installed beside the library.
Names with_standard_folders(const Names& first);

class Registry {
 public:
  Registry() = default;
  Registry(Names folders, const std::vector<Hosted>& hosted);

  [[nodiscard]] const std::vector<std::shared_ptr<const Plugin>>& plugins() const {
    return plugins_;
  }

  [[nodiscard]] const Names& folders() const { return folders_; }

  // A host's own plugins, then those installed with tenon, then the others as they were found. So a
  // folder on the plugin path adds choices, and replaces no default.
  [[nodiscard]] std::vector<const Plugin*> by_precedence() const;

  // In that order.
  [[nodiscard]] std::vector<const Component*> all(std::string_view interface) const;

  // Of any interface.
  [[nodiscard]] std::vector<const Component*> named(std::string_view name) const;

  // Null if there is none. An empty name means the first.
  [[nodiscard]] const Component* find(std::string_view interface, std::string_view name) const;
  [[nodiscard]] const Component& require(std::string_view interface, std::string_view name,
                                         const Place& place) const;

  // Of the first component whose manifest sets this key to true; empty if there is none.
  [[nodiscard]] std::string name_marked(std::string_view interface, std::string_view key) const;

  [[nodiscard]] bool looks_misspelt(std::string_view interface, std::string_view name) const;

  // An IR with the core kinds and these plugins'. The last one made is used again if it can be.
  [[nodiscard]] std::shared_ptr<const Ir> empty_ir() const;

  // A line for the end of a message about something missing.
  [[nodiscard]] std::string where_sought() const;

 private:
  void add(std::shared_ptr<const Plugin> plugin);
  [[nodiscard]] Names names(std::string_view interface) const;

  Names folders_;
  std::vector<std::shared_ptr<const Plugin>> plugins_;
  std::map<std::string_view, const Plugin*> plugins_by_name_;
  std::map<std::pair<std::string_view, std::string_view>, const Component*> components_;
};

// Loads the component's library for good, and gives its table, which is not null.
const void* load_table(const Component& component, const TenonHost* host);

}  // namespace tenon::kernel
