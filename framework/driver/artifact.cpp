#include "driver/artifact.hpp"

#include <fmt/core.h>
#include <tenon/codegen.h>
#include <tenon/device.h>
#include <unistd.h>

#include <filesystem>
#include <tenon/module.hpp>

#include "driver/call.hpp"
#include "driver/json.hpp"
#include "files.hpp"

namespace tenon::kernel {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kFormat = 1;
constexpr std::string_view kManifest = "manifest.json";

bool is_plain_name(std::string_view name) {
  return !name.empty() && name[0] != '.' && name != kManifest &&
         name.find_first_of(std::string_view("/\0", 2)) == std::string_view::npos;
}

Node checked_artifact(const TenonCall& call, TenonNode handle) {
  const Node artifact = call.returned(handle);
  if (!artifact.is<Map>() || !artifact.attr("files").is<Map>())
    call.fault("it returned no map with \"files\"");
  for (const auto& [name, contents] : artifact.attr("files").attrs()) {
    if (!is_plain_name(name) || !contents.is<Str>()) {
      call.fault(fmt::format("its file '{}' has no plain name, or no `str` as contents", name));
    }
  }
  try {
    to_json(artifact.with_attr("files", {}));
  } catch (const Error& error) {
    call.fault(error.what());
  }
  return artifact;
}

Node generate(Compilation& compilation, const Use& use, Node module) {
  TenonCall call(compilation, compilation.require(TENON_CODEGEN, use), use);
  TenonNode handle = 0;
  call.invoke(call.table_as<TenonCodegen>().generate, module.handle(), &handle);
  return checked_artifact(call, handle);
}

// The first generator's entries win, but no file may be lost.
Node merged(Node first, Node second) {
  Node files = first.attr("files");
  for (const auto& [name, contents] : second.attr("files").attrs()) {
    if (files.attr(name) && files.attr(name) != contents) {
      fail({}, fmt::format("two code generators both write the file '{}'", name));
    }
    files = files.with_attr(name, contents);
  }
  for (const auto& [key, value] : first.attrs()) second = second.with_attr(key, value);
  return second.with_attr("files", files);
}

Node read_manifest(const fs::path& folder) {
  const std::string path = folder / kManifest;
  const At at({str(path).handle(), 0, 0});
  const Node manifest = from_json(read_file(path), path);
  if (!manifest.attr("format").is<Int>() || !manifest.attr("files").is<List>()) {
    throw Error("this is not the manifest of a tenon artifact");
  }
  for (const Node name : manifest.attr("files")) {
    if (!is_plain_name(name.text()))
      throw Error(fmt::format("'{}' is not a plain file name", name.text()));
  }
  return manifest;
}

// What an earlier build left, which the new one replaces.
Node earlier_files(const fs::path& folder) {
  try {
    return read_manifest(folder).attr("files");
  } catch (const Error&) {
    fail({folder / kManifest},
         "this file is not tenon's, and would be overwritten; choose another folder");
  } catch (const Failure&) {
    return {};  // there is none, or it is damaged
  }
}

// Files are written here first, on the same file system, so that only renames remain.
class Staging {
 public:
  explicit Staging(const fs::path& within) {
    std::string pattern = within / ".tenon-XXXXXX";
    if (mkdtemp(pattern.data()) == nullptr) {
      throw fs::filesystem_error("", within, std::error_code(errno, std::generic_category()));
    }
    root_ = pattern;
  }
  Staging(const Staging&) = delete;
  Staging& operator=(const Staging&) = delete;
  ~Staging() {
    std::error_code ignored;
    fs::remove_all(root_, ignored);
  }

  [[nodiscard]] fs::path folder() const { return root_ / "new"; }

 private:
  fs::path root_;
};

void save_into(Node artifact, const fs::path& folder, const fs::path& input) {
  fs::path existing = folder;
  while (!fs::exists(existing)) existing = existing.parent_path();
  const Staging staging(existing);
  fs::create_directory(staging.folder());
  Nodes names;
  for (const auto& [name, contents] : artifact.attr("files").attrs()) {
    if (fs::is_directory(folder / name))
      fail({folder / name}, "a folder is in the way of this file");
    write_file(staging.folder() / name, contents.text());
    names.push_back(str(name));
  }
  write_file(staging.folder() / kManifest, to_json(artifact.with_attr("files", list(names))));
  if (existing != folder) {
    fs::create_directories(folder.parent_path());
    return fs::rename(staging.folder(), folder);
  }
  const Node earlier = earlier_files(folder);
  const auto is_input = [&](Node name) {
    std::error_code absent;
    return fs::equivalent(folder / name.text(), input, absent);
  };
  if (std::any_of(names.begin(), names.end(), is_input)) {
    fail({input}, "the artifact would overwrite this input; choose another folder");
  }
  names.push_back(str(kManifest));
  for (const Node name : names) fs::rename(staging.folder() / name.text(), folder / name.text());
  for (const Node name : earlier) {
    if (!artifact.attr("files").attr(name.text()) && !is_input(name))
      fs::remove(folder / name.text());
  }
}

}  // namespace

Node generate_artifact(Compilation& compilation, Node module, Node params) {
  const Pipeline& pipeline = compilation.pipeline;
  Node artifact = generate(compilation, pipeline.codegen, module);
  Names done{pipeline.codegen.name};
  // An artifact that holds the module itself already has every target's functions.
  for (const Node target : artifact.attr("module") ? Node() : global_infos(module, "targets")) {
    const std::string name(target.attr("codegen").text());
    if (name.empty() || std::count(done.begin(), done.end(), name) != 0) continue;
    const Use use{done.emplace_back(name), "", compilation.place_of(target.location()), {}};
    artifact = merged(artifact, generate(compilation, use, module));
  }
  Attrs entries{{"pools", list()}};
  for (const auto& entry : artifact.attrs()) entries.push_back(entry);
  entries.insert(entries.end(), {{"format", integer(kFormat)},
                                 {"entry", str(entry_of(module).text())},
                                 {"params", params},
                                 {"device", str(pipeline.device.name)},
                                 {"allocator", str(pipeline.allocator.name)}});
  return map(entries);
}

Node precompile_artifact(Compilation& compilation, Node artifact) {
  const Use& use = compilation.pipeline.device;
  if (use.name.empty()) return artifact;
  TenonCall call(compilation, compilation.require(TENON_DEVICE, use), use);
  const auto precompile = call.table_as<TenonDevice>().precompile;
  if (precompile == nullptr) return artifact;
  TenonNode handle = 0;
  call.invoke(precompile, artifact.handle(), &handle);
  return checked_artifact(call, handle);
}

void save_artifact(Node artifact, const std::string& folder, const std::string& input) {
  try {
    const fs::path target = fs::weakly_canonical(fs::absolute(folder));
    save_into(artifact, target.has_filename() ? target : target.parent_path(), input);
  } catch (const fs::filesystem_error& error) {
    fail({folder}, "cannot write the artifact there: " + error.code().message());
  }
}

Node load_artifact(const std::string& folder) {
  if (!fs::exists(fs::path(folder) / kManifest)) {
    fail({folder}, fmt::format("this folder has no {}, so it is not a built artifact", kManifest));
  }
  const Node manifest = read_manifest(folder);
  if (manifest.attr("format").integer() > kFormat) {
    fail({folder}, fmt::format("this artifact has format {}, and this tenon reads up to {}",
                               manifest.attr("format").integer(), kFormat));
  }
  Attrs files;
  for (const Node name : manifest.attr("files")) {
    files.emplace_back(name.text(), str(read_file(fs::path(folder) / name.text())));
  }
  return manifest.with_attr("files", map(files));
}

}  // namespace tenon::kernel
