// A new artifact is written beside the old, and then takes its place in one step, so that a failure
// or a kill leaves one of the two whole.
#include "driver/artifact_folder.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>
#include <unistd.h>

#include <cstdio>
#include <filesystem>
#include <set>
#include <tenon/build.hpp>

#include "driver/json.hpp"
#include "failure.hpp"
#include "files.hpp"

namespace tenon::kernel {
namespace {

namespace fs = std::filesystem;
using Paths = std::set<fs::path>;

constexpr std::string_view kManifest = "manifest.json";
// Is there while the files are replaced one by one, so that a mixture of two builds is never run.
constexpr std::string_view kUnfinished = ".tenon-unfinished";
constexpr std::string_view kNotOurs =
    "this file is not tenon's, and would be overwritten; choose another folder";

Node read_manifest(const fs::path& folder) {
  const std::string path = folder / kManifest;
  const At at({str(path).handle(), 0, 0});
  const Node manifest = from_json(read_file(path), path);
  if (!manifest.attr("format").is<Int>() || !manifest.attr("files").is<List>()) {
    throw Error("this is not the manifest of a tenon artifact");
  }
  for (const Node name : manifest.attr("files")) {
    if (!is_artifact_path(name.text()))
      throw Error(fmt::format("'{}' is not a plain path", name.text()));
  }
  return manifest;
}

// What an earlier build left, which the new one replaces.
Paths earlier_files(const fs::path& folder) {
  Paths paths{kManifest};
  try {
    for (const Node name : read_manifest(folder).attr("files")) paths.insert(name.text());
  } catch (const Error&) {
    fail({folder / kManifest}, kNotOurs);
  } catch (const Failure&) {  // NOLINT(bugprone-empty-catch): there is none, or it is damaged.
  }
  return paths;
}

// Writers and readers of the artifacts in one folder take turns. They do without where the folder
// cannot be locked, or stays locked: a build system that started this one may hold it.
class Turn {
 public:
  Turn(const fs::path& parent, int mode)
      : descriptor_(open(parent.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC)) {
    constexpr int kTries = 600;
    constexpr int kPauseMicroseconds = 5000;
    for (int tries = 0; tries < kTries; ++tries) {
      is_held_ = flock(descriptor_, mode | LOCK_NB) == 0;
      if (is_held_ || errno != EWOULDBLOCK) return;
      usleep(kPauseMicroseconds);
    }
  }
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;
  ~Turn() { close(descriptor_); }

  [[nodiscard]] bool is_held() const { return is_held_; }

 private:
  int descriptor_;
  bool is_held_ = false;
};

// A folder that is removed at the end. Whoever has the turn also clears what a killed build left.
class Staging {
 public:
  Staging(const fs::path& within, const Turn& turn)
      : root_(within / fmt::format(".tenon-{}-{}", getuid(), turn.is_held() ? 0 : gettid())) {
    fs::remove_all(root_);
    if (!fs::create_directory(root_)) fail({root_}, "this folder is in the way");
  }
  Staging(const Staging&) = delete;
  Staging& operator=(const Staging&) = delete;
  ~Staging() {
    std::error_code ignored;
    fs::remove_all(root_, ignored);
  }

  [[nodiscard]] const fs::path& folder() const { return root_; }

 private:
  fs::path root_;
};

Paths write_files(Node artifact, const fs::path& folder) {
  Paths paths{kManifest};
  Nodes names;
  fs::create_directories(folder);
  for (const auto& [name, contents] : artifact.attr("files").attrs()) {
    fs::create_directories((folder / name).parent_path());
    write_file(folder / name, contents.text());
    names.push_back(str(name));
    paths.insert(name);
  }
  write_file(folder / kManifest, to_json(artifact.with_attr("files", list(names))));
  return paths;
}

// Not for a folder that holds the user's files too, nor for the one that they work in.
bool can_swap(const fs::path& folder, const Paths& ours) {
  if (fs::current_path().string().starts_with(folder.string()) ||
      access(folder.parent_path().c_str(), W_OK) != 0 || access(folder.c_str(), W_OK) != 0) {
    return false;
  }
  const fs::recursive_directory_iterator entries(folder,
                                                 fs::directory_options::skip_permission_denied);
  return std::all_of(begin(entries), end(entries), [&](const fs::directory_entry& entry) {
    const fs::path path = entry.path().lexically_relative(folder);
    const auto next = ours.lower_bound(path);
    return next != ours.end() && (next->string() + "/").starts_with(path.string() + "/");
  });
}

// The outermost folder on the way that has to be made, or else the folder itself.
fs::path first_missing(fs::path folder) {
  while (!fs::exists(folder.parent_path())) folder = folder.parent_path();
  return folder;
}

void save_into(Node artifact, const fs::path& folder, const fs::path& input) {
  const fs::path top = first_missing(folder);
  const fs::path existing = top.parent_path();
  const Turn turn(existing, LOCK_EX);
  if (!fs::exists(top)) {
    const Staging staging(existing, turn);
    write_files(artifact, staging.folder() / folder.lexically_relative(top));
    return fs::rename(staging.folder(), top);
  }
  if (top != folder) return save_into(artifact, folder, input);  // another build made it meanwhile
  Paths earlier = earlier_files(folder);
  const bool knows_earlier =
      !fs::exists(folder / kUnfinished) && (earlier.size() > 1 || !fs::exists(folder / kManifest));
  const auto is_input = [&](const fs::path& path) {
    std::error_code absent;
    return fs::equivalent(folder / path, input, absent);
  };
  std::erase_if(earlier, is_input);
  for (const auto& [name, contents] : artifact.attr("files").attrs()) {
    if (is_input(name))
      fail({input}, "the artifact would overwrite this input; choose another folder");
    if (fs::is_directory(folder / name))
      fail({folder / name}, "a folder is in the way of this file");
    // Whoever names a folder expects its files to be written, but not those of a project below it.
    if (knows_earlier && fs::path(name).has_parent_path() && !earlier.contains(name) &&
        fs::exists(folder / name)) {
      fail({folder / name}, kNotOurs);
    }
  }
  if (can_swap(folder, earlier)) {
    const Staging staging(existing, turn);
    write_files(artifact, staging.folder());
    fs::permissions(staging.folder(), fs::status(folder).permissions());
    if (renameat2(AT_FDCWD, staging.folder().c_str(), AT_FDCWD, folder.c_str(), RENAME_EXCHANGE) ==
        0)
      return;
  }
  const Staging staging(folder, turn);
  const Paths written = write_files(artifact, staging.folder());
  for (const fs::path& path : written) fs::create_directories((folder / path).parent_path());
  fs::create_directory(folder / kUnfinished);
  for (const fs::path& path : written) {
    if (path != kManifest) fs::rename(staging.folder() / path, folder / path);
  }
  fs::rename(staging.folder() / kManifest, folder / kManifest);
  fs::remove(folder / kUnfinished);
  for (const fs::path& path : earlier) {
    if (written.contains(path)) continue;
    fs::remove(folder / path);
    if (path.has_parent_path()) rmdir((folder / path).parent_path().c_str());  // if it is empty
  }
}

}  // namespace

bool is_artifact_path(std::string_view path) {
  const std::string parts = fmt::format("/{}/", path);
  return path != kManifest && parts.find("/.") == std::string::npos &&
         parts.find("//") == std::string::npos && parts.find('\0') == std::string::npos;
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
  const Turn turn(fs::canonical(folder).parent_path(), LOCK_SH);
  if (fs::exists(fs::path(folder) / kUnfinished))
    fail({folder}, "the last build into this folder was interrupted; build it again");
  const Node manifest = read_manifest(folder);
  if (manifest.attr("format").integer() > kArtifactFormat) {
    fail({folder}, fmt::format("this artifact has format {}, and this tenon reads up to {}",
                               manifest.attr("format").integer(), kArtifactFormat));
  }
  Attrs files;
  for (const Node name : manifest.attr("files")) {
    files.emplace_back(name.text(), str(read_file(fs::path(folder) / name.text())));
  }
  return manifest.with_attr("files", map(files));
}

}  // namespace tenon::kernel
