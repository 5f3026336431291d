#include "driver/artifact.hpp"

#include <fmt/core.h>
#include <tenon/codegen.h>
#include <tenon/device.h>

#include <tenon/module.hpp>

#include "driver/artifact_manifest.hpp"
#include "driver/call.hpp"
#include "driver/generators.hpp"
#include "driver/json.hpp"

namespace tenon::kernel {
namespace {

Node generate(Compilation& compilation, const Use& use, Node module) {
  ComponentCall call(compilation, compilation.require(TENON_CODEGEN, use), use);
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

}  // namespace

Node checked_artifact(const ComponentCall& call, TenonNode handle) {
  const Node artifact = call.returned(handle);
  if (!artifact.is<Map>() || !artifact.attr("files").is<Map>())
    call.fault("it returned no map with \"files\"");
  for (const auto& [name, contents] : artifact.attr("files").attrs()) {
    if (!is_artifact_path(name) || !contents.is<Str>()) {
      call.fault(fmt::format("its file '{}' has no plain path, or no `str` as contents", name));
    }
  }
  try {
    to_json(artifact.with_attr("files", {}));
  } catch (const Error& error) {
    call.fault(error.what());
  }
  return artifact;
}

Node generate_artifact(Compilation& compilation, Node module, Node params) {
  const Pipeline& pipeline = compilation.pipeline;
  module = with_pipelines_generator(compilation, module);
  Node artifact = generate(compilation, pipeline.codegen, module);
  // An artifact that holds the module itself already has every target's functions.
  if (!artifact.attr("module")) {
    for (const Use& other : other_generators(compilation, module))
      artifact = merged(artifact, generate(compilation, other, module));
  }
  Attrs entries{{"pools", list()}};
  for (const auto& entry : artifact.attrs()) entries.push_back(entry);
  entries.insert(entries.end(), {{"format", integer(kArtifactFormat)},
                                 {"entry", str(entry_of(module).text())},
                                 {"params", params},
                                 {"device", str(pipeline.device.name)},
                                 {"allocator", str(pipeline.allocator.name)}});
  return map(entries);
}

Node precompile_artifact(Compilation& compilation, Node artifact) {
  const Use& use = compilation.pipeline.device;
  if (use.name.empty()) return artifact;
  ComponentCall call(compilation, compilation.require(TENON_DEVICE, use), use);
  const auto precompile = call.table_as<TenonDevice>().precompile;
  if (precompile == nullptr) return artifact;
  TenonNode handle = 0;
  call.invoke(precompile, artifact.handle(), &handle);
  return checked_artifact(call, handle);
}

}  // namespace tenon::kernel
