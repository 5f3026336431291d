// What a plugin says about itself. docs/plugins.md has the format.
#pragma once

#include <tenon/host.h>

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "config.hpp"
#include "ir/kinds.hpp"

namespace tenon::kernel {

struct Plugin;

struct Component {
  const Plugin* plugin;
  std::string interface;
  std::string name;
  const Config* row;  // its table in the manifest

  // "pass 'tidy' of plugin 'acme' (/opt/acme.so)"
  [[nodiscard]] std::string title() const;
};

// How to reach a plugin that is part of the host.
struct Hosted {
  std::string manifest;
  decltype(TenonHostedPlugin::query) query = nullptr;
  std::shared_ptr<void> user;
};

struct Plugin {
  Hosted hosted;  // with no query, it is a library
  std::string path;
  std::string name;
  Config manifest;
  Names needs;  // the namespaces of other plugins' kinds that it uses
  std::vector<Component> components;
  std::vector<KindRow> kinds;
};

std::unique_ptr<Plugin> parse_manifest(std::string_view text, const std::string& path);

// What users call an interface: "pass", "device", "tenon.packer/1 service".
std::string noun_for(std::string_view interface);

}  // namespace tenon::kernel
