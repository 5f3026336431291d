#include "driver/artifact_manifest.hpp"

#include <fmt/core.h>

#include <tenon/build.hpp>

#include "driver/json.hpp"
#include "failure.hpp"
#include "files.hpp"

namespace tenon::kernel {
namespace {

// The manifest is in every folder, and in no list.
Node list_of(const Paths& paths) {
  Nodes names;
  for (const std::filesystem::path& path : paths) {
    if (path != kManifest) names.push_back(str(path.string()));
  }
  return list(names);
}

}  // namespace

bool is_artifact_path(std::string_view path) {
  const std::string parts = fmt::format("/{}/", path);
  return path != kManifest && parts.find("/.") == std::string::npos &&
         parts.find("//") == std::string::npos && parts.find('\0') == std::string::npos;
}

Paths paths_in(Node names) {
  Paths paths;
  for (const Node name : names) {
    if (!is_artifact_path(name.text()))
      throw Error(fmt::format("'{}' is not a plain path", name.text()));
    paths.insert(name.text());
  }
  return paths;
}

Node read_manifest(const std::filesystem::path& folder) {
  const std::string path = folder / kManifest;
  const At at({str(path).handle(), 0, 0});
  const Node manifest = from_json(read_file(path), path);
  if (!manifest.attr("format").is<Int>() || !manifest.attr("files").is<List>() ||
      !manifest.attr("params").is<List>()) {
    throw Error("this is not the manifest of a tenon artifact");
  }
  if (manifest.attr("format").integer() > kArtifactFormat) {
    throw Error(fmt::format("this artifact has format {}, and this tenon reads up to {}",
                            manifest.attr("format").integer(), kArtifactFormat));
  }
  paths_in(manifest.attr("files"));
  return manifest;
}

std::string manifest_text(Node artifact, const Ownership& ownership) {
  Nodes names;
  for (const auto& [name, contents] : artifact.attr("files").attrs()) names.push_back(str(name));
  const Node unclear = ownership.unclear.empty() ? Node() : list_of(ownership.unclear);
  return to_json(artifact.with_attr("files", list(names))
                     .with_attr("borrowed", list_of(ownership.borrowed))
                     .with_attr("unclear", unclear));
}

Paths read_unfinished(const std::filesystem::path& folder) {
  const std::string path = folder / kUnfinished;
  const At at({str(path).handle(), 0, 0});
  return paths_in(from_json(read_file(path), path));
}

std::string unfinished_text(const Paths& ours) { return to_json(list_of(ours)); }

}  // namespace tenon::kernel
