#include "driver/artifact_ownership.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "failure.hpp"
#include "files.hpp"
#include "ir/mapped_files.hpp"

namespace tenon::kernel {
namespace {

namespace fs = std::filesystem;

struct Earlier {
  Paths ours;
  Paths unclear;  // copies of the user's sources, or those sources themselves
};

[[noreturn]] void refuse(const fs::path& path, const FileSet& inputs) {
  if (const std::string* input = inputs.find(path))
    fail({*input}, "the artifact would overwrite this input; choose another folder");
  if (fs::is_directory(path)) fail({path}, "a folder is in the way of this file");
  fail({path}, "this file is not tenon's, and would be overwritten; choose another folder");
}

bool is_there(const fs::path& path) { return fs::exists(fs::symlink_status(path)); }

// A build writes no links, so one in the place of its file is the user's.
bool may_be_ours(const fs::path& path, const FileSet& inputs) {
  return fs::is_regular_file(fs::symlink_status(path)) && inputs.find(path) == nullptr;
}

bool holds(const fs::path& path, std::string_view contents) {
  return fs::is_regular_file(path) && fs::file_size(path) == contents.size() &&
         MappedFiles().map(path) == contents;
}

// A manifest with no "borrowed" lists the user's sources among the generated files. Generated C is
// told by another file of its name, as model.cmake goes with model.c and model.h.
Paths possible_sources(const Paths& listed) {
  const auto is_c = [](const fs::path& path) {
    return path.extension() == ".c" || path.extension() == ".h";
  };
  Paths sources;
  for (const fs::path& path : listed) {
    const auto goes_with_it = [&](const fs::path& other) {
      return !is_c(other) && !other.has_parent_path() && other.stem() == path.stem();
    };
    if (is_c(path) && !path.has_parent_path() &&
        std::none_of(listed.begin(), listed.end(), goes_with_it)) {
      sources.insert(path);
    }
  }
  return sources;
}

Earlier listed_in_manifest(const fs::path& folder, const FileSet& inputs) {
  try {
    const Node manifest = read_manifest(folder);
    Earlier earlier{paths_in(manifest.attr("files")), {}};
    earlier.unclear = manifest.attr("borrowed") ? paths_in(manifest.attr("unclear"))
                                                : possible_sources(earlier.ours);
    for (const fs::path& path : earlier.unclear) earlier.ours.erase(path);
    for (const fs::path& path : paths_in(manifest.attr("borrowed"))) earlier.ours.erase(path);
    return earlier;
  } catch (const Error&) {
    refuse(folder / kManifest, inputs);
  } catch (const Failure&) {
    refuse(folder / kManifest, inputs);
  }
}

Earlier earlier_files(const fs::path& folder, const FileSet& inputs) {
  Earlier earlier;
  if (is_there(folder / kManifest)) {
    if (!may_be_ours(folder / kManifest, inputs)) refuse(folder / kManifest, inputs);
    earlier = listed_in_manifest(folder, inputs);
  }
  if (fs::is_regular_file(folder / kUnfinished)) earlier.ours = read_unfinished(folder);
  earlier.ours.insert(kManifest);
  const auto is_users = [&](const fs::path& path) { return !may_be_ours(folder / path, inputs); };
  std::erase_if(earlier.ours, is_users);
  std::erase_if(earlier.unclear, is_users);
  return earlier;
}

void require_room_for_subfolders(const fs::path& folder, const fs::path& name) {
  for (fs::path above = name.parent_path(); !above.empty(); above = above.parent_path()) {
    if (is_there(folder / above) && !fs::is_directory(folder / above))
      fail({folder / above}, "this file is in the way of a folder; choose another folder");
  }
}

void keep_a_copy(const fs::path& path) {
  const fs::path copy = path.string() + ".orig";
  if (!holds(copy, read_file(path))) fs::copy_file(path, copy);
  warn({str(path.string()).handle(), 0, 0},
       fmt::format("the earlier build did not record whether this is your source or a copy of it, "
                   "so it is kept as '{}'",
                   copy.filename().string()));
}

}  // namespace

Ownership take_over(const fs::path& folder, Node files, const FileSet& inputs) {
  const Earlier earlier = earlier_files(folder, inputs);
  Ownership ownership{earlier.ours, {}, {}};
  Paths to_copy;
  for (const auto& [name, contents] : files.attrs()) {
    require_room_for_subfolders(folder, name);
    if (earlier.ours.contains(name) || !is_there(folder / name)) continue;
    const bool is_unclear = earlier.unclear.contains(name);
    if (holds(folder / name, contents.text())) {
      ownership.borrowed.insert(name);
      if (is_unclear) ownership.unclear.insert(name);
    } else if (is_unclear) {
      ownership.ours.insert(name);
      to_copy.insert(name);
    } else {
      refuse(folder / name, inputs);
    }
  }
  for (const fs::path& name : to_copy) keep_a_copy(folder / name);
  return ownership;
}

}  // namespace tenon::kernel
