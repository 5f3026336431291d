#include "own_files.hpp"

#include <fcntl.h>
#include <tenon/draft/file_events.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <map>
#include <tenon/draft/interrupts.hpp>
#include <tenon/draft/staged_file.hpp>

#include "report.hpp"
#include "tensor_files.hpp"

namespace tenon::cli {
namespace {

namespace fs = std::filesystem;

template <typename Work>
void writing(const std::string& path, Work&& work) {
  try {
    std::forward<Work>(work)();
  } catch (const std::system_error& error) {
    std::error_code ignored;
    const bool dangles = fs::is_symlink(path, ignored) && !fs::exists(path, ignored);
    fail_file(path, "cannot write it: " +
                        (dangles ? "it is a link that leads nowhere" : error.code().message()));
  }
}

// A device, a pipe, or an open file that has no name any more, as /dev/stdout may be.
bool must_be_written_in_place(const std::string& path) {
  std::error_code ignored;
  return fs::exists(path, ignored) &&
         (!fs::is_regular_file(path, ignored) || fs::hard_link_count(path, ignored) == 0);
}

void write_in_place(const std::string& path, const std::string& contents) {
  const int descriptor = open(path.c_str(), O_WRONLY | O_TRUNC | O_CLOEXEC);
  const bool is_written = descriptor >= 0 && write_fully(descriptor, contents);
  if (descriptor < 0 || close(descriptor) != 0 || !is_written)
    throw std::system_error(errno, std::generic_category());
}

void require_writable(const std::string& path) {
  std::error_code ignored;
  if (fs::is_directory(path, ignored)) fail_file(path, "cannot write it: it is a folder");
  if (!must_be_written_in_place(path)) writing(path, [&] { output_file(path); });
}

}  // namespace

OwnFiles::OwnFiles(const Arguments& arguments) {
  for (const std::string& input : arguments.inputs) inputs_.add(TensorFile(input).path);
  host::Strings outputs;
  for (const std::string& output : arguments.outputs) outputs.push_back(TensorFile(output).path);
  if (!arguments.report_path.empty()) outputs.push_back(arguments.report_path);
  for (const std::string& path : outputs) {
    note_written(path);
    outputs_.add(path);
  }
  const std::string& folder = arguments.destination;
  if (!folder.empty()) note_written(folder);
  require_no_clash();
  for (const std::string& path : outputs) {
    // A report may go into the folder that the build is about to make.
    std::error_code ignored;
    const bool must_wait = !folder.empty() && path.starts_with(folder) &&
                           !fs::exists(fs::path(path).parent_path(), ignored);
    if (!must_wait) require_writable(path);
  }
}

bool OwnFiles::allows(const TenonEvent& event) {
  if (event.type == TENON_EVENT_READS) note_read(event.text);
  if (event.type == TENON_EVENT_WRITES) note_written(event.text);
  return !clash_;
}

void OwnFiles::require_no_clash() const {
  if (clash_) fail_file(clash_->first, clash_->second);
}

void OwnFiles::note_read(const std::string& path) {
  if (outputs_.find(path) != nullptr) clash_ = {path, "an output would overwrite this input"};
}

void OwnFiles::note_written(const std::string& path) {
  if (const std::string* input = inputs_.find(path))
    clash_ = {*input, "an output would overwrite this input"};
  if (outputs_.find(path) != nullptr) clash_ = {path, "two outputs would both go to this file"};
}

std::string read_file(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  if (!file) fail_file(path, "cannot read it: " + std::generic_category().message(errno));
  return {std::istreambuf_iterator<char>(file), {}};
}

void write_all(const std::vector<std::pair<std::string, std::string>>& files) {
  // These come first, since a pipe may block for good, and Ctrl-C must work meanwhile.
  for (const auto& file : files) {
    if (must_be_written_in_place(file.first))
      writing(file.first, [&] { write_in_place(file.first, file.second); });
  }
  const HeldInterrupts held;
  std::map<std::string, StagedFile> staged;
  for (const auto& file : files) {
    const std::string& path = file.first;
    if (!must_be_written_in_place(path))
      writing(path, [&] { staged.try_emplace(path, output_file(path), file.second); });
  }
  for (auto& file : staged) writing(file.first, [&] { file.second.commit(); });
}

}  // namespace tenon::cli
