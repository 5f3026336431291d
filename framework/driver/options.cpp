#include "driver/options.hpp"

#include <fmt/core.h>
#include <tenon/codegen.h>
#include <tenon/device.h>
#include <tenon/importer.h>
#include <tenon/pass.h>

#include <algorithm>
#include <tenon/module.hpp>

namespace tenon::kernel {
namespace {

Node string_value(const Config& value, const Names& choices) {
  const std::string& text = value.as_string();
  if (choices.empty() || std::count(choices.begin(), choices.end(), text) != 0) return str(text);
  fail(value.place, fmt::format("'{}' is not a choice here{}", text, suggestion(text, choices)));
}

// `type` is an option's type or a field's class.
Node typed_value(const Config& value, std::string_view type, const Names& choices = {}) {
  if (type == "bool" || type == "flag") return boolean(value.as_bool());
  if (type == "int" || type == "index") return integer(value.as_int());
  if (type == "size") return integer(value.as_size());
  if (type == "float") return real(value.as_float(), kFloat64);
  if (type == "path") return str(value.as_path());
  if (type != "strings" && type != "paths") return string_value(value, choices);
  Nodes items;
  for (const Config& item : value.as_array()) {
    items.push_back(typed_value(item, type.substr(0, type.size() - 1), choices));
  }
  return list(items);
}

Node option_value(const Config& declaration, const Config& value) {
  return typed_value(value, declaration.string_at("type"), declaration.strings_at("choices"));
}

[[noreturn]] void fail_option(const std::vector<const Component*>& components, const Config& value,
                              Names known = {}) {
  for (const Component* component : components) {
    for (const Config& option : component->row->table_at("options")) known.push_back(option.key);
  }
  fail(value.key_place,
       fmt::format("the {} '{}' has no option '{}'{}", noun_for(components[0]->interface),
                   components[0]->name, value.key, suggestion(value.key, known)));
}

// A file may name a component whose plugin is missing here, so that alone is only a warning.
void report_unknown_target(const Compilation& compilation, const Setting& setting) {
  for (const auto& [interface, use] : uses_of(compilation.pipeline)) {
    // The work that needs this plugin will say that it is missing.
    if (use->alias == setting.target || use->name == setting.target) return;
  }
  Names known;
  for (const auto& plugin : compilation.registry.plugins()) {
    for (const Component& component : plugin->components) {
      if (component.row->find("options") != nullptr) known.push_back(component.name);
    }
  }
  const Place& place = setting.value.key_place;
  const std::string message = fmt::format("there is no step or component '{}'", setting.target);
  if (place.is_argument || nearest(setting.target, known) != nullptr)
    fail(place, message + suggestion(setting.target, known));
  compilation.context->send(TENON_EVENT_WARNING, setting.target,
                            located(place, "warning", message + ", so its setting has no effect"));
}

void check_setting(const Compilation& compilation, const Setting& setting) {
  const std::vector<const Component*> targets = targets_of(compilation, setting);
  if (targets.empty()) return report_unknown_target(compilation, setting);
  bool is_declared = false;
  for (const Component* target : targets) {
    const Config* declaration = declaration_of(*target, setting.value.key);
    if (declaration != nullptr) option_value(*declaration, setting.value);
    is_declared = is_declared || declaration != nullptr;
  }
  if (!is_declared) {
    fail_option(targets, setting.value,
                setting.target == "run" ? Names{"device", "allocator"} : Names{});
  }
}

Node field_value(const Field& field, const Config& value) {
  if (!field.has(TENON_FIELD_LIST)) return typed_value(value, field.accepts);
  Nodes items;
  for (const Config& item : value.as_array()) items.push_back(typed_value(item, field.accepts));
  return list(items);
}

Node make_info(TenonKind number, const Kind& kind, const Config& table) {
  const At at({str(table.place.file.str()).handle(), table.place.line, table.place.column});
  Names known;
  for (const auto* fields : {&kind.operands, &kind.attrs}) {
    for (const Field& field : *fields) known.push_back(field.name);
  }
  table.allow_only(known);
  const auto value_of = [&](const Field& field) {
    const bool may_lack = field.has(TENON_FIELD_OPTIONAL) || field.fallback != 0;
    const Config* value = may_lack ? table.find(field.name) : &table.require(field.name);
    return value != nullptr ? field_value(field, *value) : Node();
  };
  Draft draft(number);
  for (const Field& field : kind.operands) draft.operands.push_back(value_of(field));
  for (const Field& field : kind.attrs) draft.attrs.emplace_back(field.name, value_of(field));
  return draft.make();
}

// The [[info.KEY]] tables of one file and key.
Node make_infos(const Compilation& compilation, const Config& tables) {
  const Kinds& kinds = compilation.ir.kinds;
  Names known;
  TenonKind kind = 0;
  for (; kind < kinds.size() && kinds[kind].info_key != tables.key; ++kind) {
    if (!kinds[kind].info_key.empty()) known.push_back(kinds[kind].info_key);
  }
  if (kind == kinds.size()) {
    fail(tables.key_place,
         fmt::format("no plugin defines the info '{}'{}{}", tables.key,
                     suggestion(tables.key, known), compilation.registry.where_sought()));
  }
  Nodes infos;
  for (const Config& table : tables.as_array())
    infos.push_back(make_info(kind, kinds[kind], table));
  return list(infos);
}

}  // namespace

const Config* declaration_of(const Component& component, std::string_view option) {
  const Config* options = component.row->find("options");
  return options != nullptr ? options->find(option) : nullptr;
}

FileUse file_use_of(const Config& declaration) {
  const std::string stated = declaration.string_at("file");
  if (stated == "written") return FileUse::kWritten;
  const bool is_read = stated == "read" || declaration.string_at("type").starts_with("path");
  return is_read ? FileUse::kRead : FileUse::kNone;
}

std::vector<std::pair<std::string_view, const Use*>> uses_of(const Pipeline& pipeline) {
  std::vector<std::pair<std::string_view, const Use*>> uses{{TENON_IMPORTER, &pipeline.importer},
                                                            {TENON_CODEGEN, &pipeline.codegen},
                                                            {TENON_DEVICE, &pipeline.device},
                                                            {TENON_ALLOCATOR, &pipeline.allocator},
                                                            {TENON_DEVICE, &pipeline.checker}};
  for (const Step& step : pipeline.steps) uses.emplace_back(TENON_PASS, &step);
  for (const auto& [interface, use] : pipeline.services) uses.emplace_back(interface, &use);
  return uses;
}

std::vector<const Component*> targets_of(const Compilation& compilation, const Setting& setting) {
  std::vector<const Component*> targets;
  for (const auto& [interface, use] : uses_of(compilation.pipeline)) {
    if (use->alias != setting.target && use->name != setting.target) continue;
    if (const Component* found = compilation.registry.find(interface, use->name))
      targets.push_back(found);
  }
  for (const Component* named : compilation.registry.named(setting.target))
    targets.push_back(named);
  return targets;
}

Node options_for(const Pipeline& pipeline, const Component& component, const Use& use) {
  std::vector<const Setting*> settings;
  for (const Setting& own : use.options) {
    if (declaration_of(component, own.value.key) == nullptr) {
      const Names step_keys{"use", "name", "before", "after", "replace", "if_present", "runs_on"};
      fail_option({&component}, own.value,
                  component.interface == TENON_PASS ? step_keys : Names{"use"});
    }
    settings.push_back(&own);
  }
  for (const Setting& setting : pipeline.settings) {
    if (setting.target == component.name || setting.target == use.alias)
      settings.push_back(&setting);
  }
  std::sort(settings.begin(), settings.end(), [](auto* a, auto* b) { return a->rank < b->rank; });
  Attrs values;
  for (const Config& declaration : component.row->table_at("options")) {
    if (const Config* fallback = declaration.find("default")) {
      values.emplace_back(declaration.key, option_value(declaration, *fallback));
    }
    for (const Setting* setting : settings) {
      if (setting->value.key != declaration.key) continue;
      values.emplace_back(declaration.key, option_value(declaration, setting->value));
    }
  }
  return map(values);
}

void check_options(const Compilation& compilation) {
  const Pipeline& pipeline = compilation.pipeline;
  for (const Setting& setting : pipeline.settings) check_setting(compilation, setting);
  for (const auto& [interface, use] : uses_of(pipeline)) {
    if (use->name.empty()) continue;
    if (const Component* found = compilation.registry.find(interface, use->name)) {
      options_for(pipeline, *found, *use);
    } else if (interface != TENON_PASS &&
               compilation.registry.looks_misspelt(interface, use->name)) {
      // Otherwise its plugin is missing, which matters only to the work that needs it.
      (void)compilation.require(interface, *use);
    }
  }
  for (const auto& [interface, use] : pipeline.services) (void)compilation.require(interface, use);
}

Attrs pipeline_infos(const Compilation& compilation) {
  Attrs lists;
  for (const auto& [key, tables] : compilation.pipeline.infos)
    lists.emplace_back(key, make_infos(compilation, tables));
  return lists;
}

Node catalog_of(Compilation& compilation, std::string_view key) {
  const std::lock_guard lock(compilation.catalogs_mutex);
  if (const auto made = compilation.catalogs.find(key); made != compilation.catalogs.end())
    return Node(made->second);
  Nodes infos;
  for (const Component* provider : compilation.registry.all(key)) {
    if (compilation.service(key).name.empty() && provider != compilation.registry.find(key, ""))
      infos.push_back(str(provider->name));
  }
  const auto add = [&](const Config& tables) {
    if (tables.key != key) return;
    for (const Node info : make_infos(compilation, tables)) infos.push_back(info);
  };
  for (const auto& [name, tables] : compilation.pipeline.infos) add(tables);
  for (const Plugin* plugin : compilation.registry.by_precedence()) {
    for (const Config& tables : plugin->manifest.table_at("info")) add(tables);
  }
  return Node(compilation.catalogs[std::string(key)] = list(infos).handle());
}

}  // namespace tenon::kernel
