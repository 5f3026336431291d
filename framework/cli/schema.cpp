// The JSON schema of pipelines. docs/pipelines.md has the format; the plugins give the rest.
#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "commands.hpp"

namespace tenon::cli {
namespace {

using Json = nlohmann::json;

Json of_type(const char* type) { return {{"type", type}}; }
Json array_of(const Json& item) { return {{"type", "array"}, {"items", item}}; }
Json object_of(const Json& properties) {
  return {{"type", "object"}, {"properties", properties}, {"additionalProperties", false}};
}

// `type` is an option's type or a field's class.
Json value_of(const std::string& type) {
  if (type == "bool" || type == "flag") return of_type("boolean");
  if (type == "int" || type == "index") return of_type("integer");
  if (type == "float") return of_type("number");
  if (type == "size") return {{"type", {"integer", "string"}}};
  if (type == "strings" || type == "paths") return array_of(of_type("string"));
  if (type.starts_with('[')) return array_of(value_of(type.substr(1, type.size() - 2)));
  return of_type("string");
}

Json options_of(const Json& component) {
  Json properties = Json::object();
  const Json options = component.value("options", Json::object());
  for (const auto& [name, option] : options.items()) {
    Json& value = properties[name] = value_of(option["type"]);
    if (option.contains("choices"))
      (value.contains("items") ? value["items"] : value)["enum"] = option["choices"];
    if (option.contains("default")) value["default"] = option["default"];
    if (option.contains("help")) value["description"] = option["help"];
  }
  return properties;
}

// A table of `use`, that component's options, and the `common` keys.
Json table_of(const Json& components, Json common = Json::object()) {
  Json table = {{"type", "object"}, {"properties", common}};
  Json& names = table["properties"]["use"]["enum"] = Json::array();
  for (const auto& [name, component] : components.items()) {
    names.push_back(name);
    common["use"] = {{"description", component.value("help", "")}};
    Json properties = options_of(component);
    properties.update(common);
    table["allOf"].push_back(
        {{"if", {{"properties", {{"use", {{"const", name}}}}}, {"required", {"use"}}}},
         {"then", object_of(properties)}});
  }
  return table;
}

Json choice_of(const Json& components) {
  const Json table = table_of(components);
  return {{"if", of_type("string")}, {"then", table["properties"]["use"]}, {"else", table}};
}

// Reads a signature such as "; name: str, shape: [int] = [1, 1], size: size?".
Json fields_of(const std::string& signature) {
  Json properties = Json::object();
  for (size_t colon = signature.find(':'); colon != std::string::npos;
       colon = signature.find(':', colon + 1)) {
    const size_t name = signature.find_last_of(" ,;", colon) + 1;
    const size_t type = std::min(signature.find_first_not_of(' ', colon + 1), signature.size());
    properties[signature.substr(name, colon - name)] =
        value_of(signature.substr(type, signature.find_first_of(" ,;?=!*", type) - type));
  }
  return object_of(properties);
}

}  // namespace

std::string pipeline_schema(const std::string& plugins) {
  Json all = Json::object();
  for (const char* section :
       {"pass", "importer", "codegen", "device", "allocator", "service", "kind"}) {
    all[section] = Json::object();
    for (const Json& plugin : Json::parse(plugins))
      all[section].update(plugin.value(section, Json::object()), true);
  }
  Json step_keys;
  for (const char* key : {"name", "before", "after", "replace", "if_present", "runs_on"})
    step_keys[key] = of_type("string");
  Json step = table_of(all["pass"], step_keys);
  step["required"] = {"use"};
  Json services = Json::object();
  for (const auto& [interface, providers] : all["service"].items())
    services[interface] = choice_of(providers);
  Json infos = Json::object();
  for (const Json& kind : all["kind"]) {
    if (kind.contains("info"))
      infos[kind["info"].get<std::string>()] = array_of(fields_of(kind.value("signature", "")));
  }
  // A step may have a name of its own, so other keys are allowed here.
  Json settings = of_type("object");
  for (const char* section : {"pass", "importer", "codegen", "device", "allocator"}) {
    for (const auto& [name, component] : all[section].items()) {
      const Json options = options_of(component);
      for (const auto& [key, option] : options.items()) {
        settings["properties"][fmt::format("{}.{}", name, key)] = option;
        settings["properties"][name]["properties"][key] = option;
        settings["properties"][name]["additionalProperties"] = false;
      }
    }
  }
  const Json device = choice_of(all["device"]);
  Json schema = object_of(
      {{"extends", of_type("string")},
       {"plugin_paths", value_of("paths")},
       {"skip", value_of("strings")},
       {"import", choice_of(all["importer"])},
       {"pass", array_of(step)},
       {"codegen", choice_of(all["codegen"])},
       {"run", object_of({{"device", device}, {"allocator", choice_of(all["allocator"])}})},
       {"verify", object_of({{"device", device}, {"tolerance", value_of("float")}})},
       {"services", object_of(services)},
       {"info", object_of(infos)},
       {"set", settings}});
  schema["$schema"] = "http://json-schema.org/draft-07/schema#";
  schema["title"] = "A tenon pipeline";
  return schema.dump(2) + "\n";
}

}  // namespace tenon::cli
