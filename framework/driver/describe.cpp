#include "driver/describe.hpp"

#include <fmt/core.h>

#include <tenon/build.hpp>

#include "driver/call.hpp"
#include "driver/json.hpp"

namespace tenon::kernel {
namespace {

Node to_node(const Config& config) {
  switch (config.type) {
    case Config::Type::kBool: return boolean(config.as_bool());
    case Config::Type::kInt: return integer(config.integer);
    case Config::Type::kFloat: return real(config.real, kFloat64);
    case Config::Type::kArray: {
      Nodes items;
      for (const Config& item : config.items) items.push_back(to_node(item));
      return list(items);
    }
    case Config::Type::kTable: {
      Attrs entries;
      for (const Config& item : config.items) entries.emplace_back(item.key, to_node(item));
      return map(entries);
    }
    default: return str(config.text);
  }
}

}  // namespace

std::string describe_plugins(std::shared_ptr<Context> context, const std::string& name) {
  const auto compilation = std::make_unique<Compilation>();
  const Registry registry(with_standard_folders(context->plugin_paths), context->hosted);
  compilation->context = std::move(context);
  std::string json;
  inside(*compilation, [&] {
    Nodes described;
    Names known;
    for (const auto& plugin : registry.plugins()) {
      Names names{plugin->name};
      for (const Component& component : plugin->components) names.push_back(component.name);
      for (const KindRow& kind : plugin->kinds) names.push_back(kind.name);
      known.insert(known.end(), names.begin(), names.end());
      if (!name.empty() && std::count(names.begin(), names.end(), name) == 0) continue;
      described.push_back(to_node(plugin->manifest).with_attr("path", str(plugin->path)));
    }
    if (described.empty() && !name.empty()) {
      fail({}, fmt::format("there is no plugin or component '{}'{}{}", name,
                           suggestion(name, known), registry.where_sought()));
    }
    json = to_json(list(described));
  });
  return json;
}

}  // namespace tenon::kernel
