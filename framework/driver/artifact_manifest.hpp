// The two files in which a built folder describes itself. docs/command-line.md has the format.
#pragma once

#include <filesystem>
#include <set>
#include <string>
#include <string_view>
#include <tenon/node.hpp>

namespace tenon::kernel {

using Paths = std::set<std::filesystem::path>;  // relative to the folder

constexpr int64_t kArtifactFormat = 1;
constexpr std::string_view kManifest = "manifest.json";

// Is there while the files are replaced one by one, so that a mixture of two builds is never run.
// It lists the files of both, so that the next build knows them for tenon's.
constexpr std::string_view kUnfinished = ".tenon-unfinished";

// Whose the files in a folder are.
struct Ownership {
  Paths ours;      // to be replaced or removed
  Paths borrowed;  // the user's, but just what the artifact needs: listed, and never touched
  Paths unclear;   // those of the borrowed that may also be an earlier build's copies
};

// Whether a file of an artifact may have this name.
bool is_artifact_path(std::string_view path);

// Throws tenon::Error for JSON of another sort, and Failure if it cannot be read.
Node read_manifest(const std::filesystem::path& folder);
std::string manifest_text(Node artifact, const Ownership& ownership);

Paths read_unfinished(const std::filesystem::path& folder);
std::string unfinished_text(const Paths& ours);

// Of a list of names in one of those files.
Paths paths_in(Node names);

}  // namespace tenon::kernel
