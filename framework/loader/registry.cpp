#include "loader/registry.hpp"

#include <dlfcn.h>
#include <fmt/core.h>
#include <sys/stat.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <mutex>
#include <set>

#include "loader/elf.hpp"

namespace tenon::kernel {
namespace {

namespace fs = std::filesystem;

std::string installed_folder() {
  static const char kAnchor = 0;
  Dl_info library{};
  if (dladdr(&kAnchor, &library) == 0) return {};
  std::error_code ignored;
  return fs::weakly_canonical(library.dli_fname, ignored).parent_path() / "tenon";
}

// A host may change its directory later, and the library's own path may be relative.
const std::string kInstalledFolder = installed_folder();

// A path may also name one library.
std::set<fs::path> libraries_in(const fs::path& folder) {
  std::error_code unreadable;
  if (fs::is_regular_file(folder, unreadable)) return {folder};
  std::set<fs::path> libraries;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, unreadable)) {
    if (entry.path().extension() == ".so" && !entry.is_directory(unreadable)) {
      libraries.insert(entry.path());
    }
  }
  return libraries;
}

// Null if it has no manifest. A host that compiles often reads each file once, until it changes.
std::shared_ptr<const Plugin> plugin_in(const std::string& path, const struct stat& file) {
  using Stamp = std::tuple<ino_t, off_t, time_t, long>;
  static std::mutex mutex;
  static std::map<std::string, std::pair<Stamp, std::shared_ptr<const Plugin>>> known;
  const Stamp stamp{file.st_ino, file.st_size, file.st_ctim.tv_sec, file.st_ctim.tv_nsec};
  const std::lock_guard lock(mutex);
  if (const auto found = known.find(path); found != known.end() && found->second.first == stamp)
    return found->second.second;
  const std::optional<std::string> text = read_embedded_manifest(path);
  return (known[path] = {stamp, text ? parse_manifest(*text, path) : nullptr}).second;
}

}  // namespace

Names with_standard_folders(const Names& first) {
  Names folders;
  const auto add = [&](std::string_view folder) {
    // An empty entry does not stand for the current folder, as it would in PATH.
    if (folder.empty()) return;
    const std::string absolute = fs::absolute(folder).lexically_normal();
    if (std::count(folders.begin(), folders.end(), absolute) == 0) folders.push_back(absolute);
  };
  for (const std::string& folder : first) add(folder);
  const char* const variable = secure_getenv("TENON_PLUGIN_PATH");
  for (std::string_view rest = variable != nullptr ? variable : ""; !rest.empty();) {
    const size_t colon = std::min(rest.find(':'), rest.size());
    add(rest.substr(0, colon));
    rest.remove_prefix(std::min(colon + 1, rest.size()));
  }
  add(kInstalledFolder);
  return folders;
}

Registry::Registry(Names folders, const std::vector<Hosted>& hosted)
    : folders_(std::move(folders)) {
  for (const Hosted& each : hosted) {
    std::unique_ptr<Plugin> plugin = parse_manifest(each.manifest, "<host>");
    plugin->hosted = each;
    add(std::move(plugin));
  }
  std::set<std::pair<dev_t, ino_t>> seen;
  for (const std::string& folder : folders_) {
    for (const fs::path& path : libraries_in(folder)) {
      struct stat file{};
      if (stat(path.c_str(), &file) == 0 && !seen.emplace(file.st_dev, file.st_ino).second)
        continue;
      if (auto plugin = plugin_in(path, file)) add(std::move(plugin));
    }
  }
}

void Registry::add(std::shared_ptr<const Plugin> plugin) {
  const Plugin& added = *plugins_.emplace_back(std::move(plugin));
  if (const auto [other, is_new] = plugins_by_name_.emplace(added.name, &added); !is_new) {
    fail({added.path}, fmt::format("there are two plugins named '{}': this one and {}; remove one",
                                   added.name, other->second->path));
  }
  for (const Component& component : added.components) {
    const auto [other, is_new] =
        components_.try_emplace({component.interface, component.name}, &component);
    if (is_new) continue;
    fail({added.path}, fmt::format("plugin '{}' declares a name that is taken by the {}",
                                   added.name, other->second->title()));
  }
}

std::vector<const Plugin*> Registry::by_precedence() const {
  std::vector<const Plugin*> ordered;
  ordered.reserve(plugins_.size());
  for (const auto& plugin : plugins_) ordered.push_back(plugin.get());
  std::stable_partition(ordered.begin(), ordered.end(), [](const Plugin* plugin) {
    const std::string_view path = plugin->path;
    return plugin->hosted.query != nullptr || path.substr(0, path.rfind('/')) == kInstalledFolder;
  });
  return ordered;
}

std::vector<const Component*> Registry::all(std::string_view interface) const {
  std::vector<const Component*> found;
  for (const Plugin* plugin : by_precedence()) {
    for (const Component& component : plugin->components) {
      if (component.interface == interface) found.push_back(&component);
    }
  }
  return found;
}

std::vector<const Component*> Registry::named(std::string_view name) const {
  std::vector<const Component*> found;
  for (const auto& [key, component] : components_) {
    if (component->name == name) found.push_back(component);
  }
  return found;
}

const Component* Registry::find(std::string_view interface, std::string_view name) const {
  if (name.empty()) {
    const auto candidates = all(interface);
    return candidates.empty() ? nullptr : candidates.front();
  }
  const auto found = components_.find({interface, name});
  return found != components_.end() ? found->second : nullptr;
}

const Component& Registry::require(std::string_view interface, std::string_view name,
                                   const Place& place) const {
  if (const Component* found = find(interface, name)) return *found;

  const std::string what = name.empty() ? fmt::format("any {}", noun_for(interface))
                                        : fmt::format("the {} '{}'", noun_for(interface), name);
  fail(place, fmt::format("no plugin provides {}{}{}", what, suggestion(name, names(interface)),
                          where_sought()));
}

Names Registry::names(std::string_view interface) const {
  Names known;
  for (const Component* component : all(interface)) known.push_back(component->name);
  return known;
}

std::string Registry::name_marked(std::string_view interface, std::string_view key) const {
  for (const Component* component : all(interface)) {
    const Config* mark = component->row->find(key);
    if (mark != nullptr && mark->as_bool()) return component->name;
  }
  return {};
}

bool Registry::looks_misspelt(std::string_view interface, std::string_view name) const {
  return nearest(name, names(interface)) != nullptr;
}

std::shared_ptr<const Ir> Registry::empty_ir() const {
  static std::mutex mutex;
  static std::vector<std::weak_ptr<const Plugin>> last_plugins;
  static std::shared_ptr<const Ir> last;
  const std::lock_guard lock(mutex);
  const auto is_same = [](const auto& plugin, const auto& other) { return plugin == other.lock(); };
  if (last && std::equal(plugins_.begin(), plugins_.end(), last_plugins.begin(), last_plugins.end(),
                         is_same))
    return last;
  const auto ir = std::make_shared<Ir>();
  ir->kinds.add_core(ir->store);
  for (const auto& plugin : plugins_) {
    for (const KindRow& row : plugin->kinds) ir->kinds.add(row, ir->store);
  }
  last_plugins.assign(plugins_.begin(), plugins_.end());
  return last = ir;
}

std::string Registry::where_sought() const {
  return "\n  plugins were sought in: " + joined(folders_);
}

}  // namespace tenon::kernel
