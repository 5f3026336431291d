#include "plumbing/tflite_file/patch.hpp"

#include "plumbing/tflite_file/fields.hpp"

namespace tenon::tflite {
namespace {

using Reference = flatbuffers::Offset<void>;

flatbuffers::voffset_t field(int slot) { return flatbuffers::FieldIndexToOffset(slot); }

// These count from the start of the file, which moves.
void refuse_appended_options(const VerifiedTable& root) {
  for (const VerifiedTable& graph : root.tables(model_field::subgraphs, "a subgraph")) {
    for (const VerifiedTable& op : graph.tables(subgraph_field::operators, "an operator")) {
      if (op.scalar<uint64_t>(operator_field::custom_options_offset) <= 1) continue;
      throw MalformedModel(
          "it keeps custom options outside its FlatBuffer, so it cannot be rewritten");
    }
  }
}

class Patcher {
 public:
  // A FlatBuffer is built from its end, so the old file goes in first.
  explicit Patcher(std::span<const uint8_t> old) : old_(old) {
    constexpr size_t kKeptAlignment = 32;
    builder_.PreAlign(old.size(), kKeptAlignment);
    builder_.TrackMinAlign(kKeptAlignment);
    builder_.PushBytes(old.data(), old.size());
    old_start_ = builder_.GetSize();
  }

  std::string write(const VerifiedTable& root, const Patch& patch) {
    std::vector<Reference> buffers;
    for (const VerifiedTable& buffer : root.tables(model_field::buffers, "a buffer")) {
      const auto changed = patch.buffers.find(buffers.size());
      buffers.push_back(changed != patch.buffers.end() ? add_buffer(changed->second)
                                                       : keep_buffer(buffer));
    }
    if (buffers.empty()) buffers.push_back(add_buffer({}));  // buffer 0 stands for "none"
    std::vector<Reference> metadata;
    for (const VerifiedTable& entry : root.tables(model_field::metadata, "a metadata entry")) {
      if (!patch.metadata.contains(entry.string(metadata_field::name)))
        metadata.push_back(keep(entry.address()));
    }
    for (const auto& [name, contents] : patch.metadata) {
      buffers.push_back(add_buffer(contents));
      const auto text = builder_.CreateString(name);
      const auto start = builder_.StartTable();
      builder_.AddOffset(field(metadata_field::name), text);
      builder_.AddElement<uint32_t>(field(metadata_field::buffer), buffers.size() - 1, 0);
      metadata.emplace_back(builder_.EndTable(start));
    }
    const std::map<int, Reference> changed{
        {model_field::buffers, builder_.CreateVector(buffers).Union()},
        {model_field::metadata, builder_.CreateVector(metadata).Union()}};
    const auto start = builder_.StartTable();
    builder_.AddElement<uint32_t>(field(model_field::version),
                                  root.scalar<uint32_t>(model_field::version), 0);
    // All of the root's other fields are references.
    for (int slot = 1; slot <= model_field::last; ++slot) {
      builder_.AddOffset(field(slot),
                         changed.contains(slot) ? changed.at(slot) : keep(root.target(slot)));
    }
    builder_.Finish(Reference(builder_.EndTable(start)), "TFL3");
    return {reinterpret_cast<const char*>(builder_.GetBufferPointer()), builder_.GetSize()};
  }

 private:
  [[nodiscard]] Reference keep(const uint8_t* object) const {
    return object == nullptr ? Reference() : Reference(old_start_ - (object - old_.data()));
  }

  Reference keep_buffer(const VerifiedTable& buffer) {
    const auto offset = buffer.scalar<uint64_t>(buffer_field::offset);
    const auto size = buffer.scalar<uint64_t>(buffer_field::size);
    if (offset <= 1) return keep(buffer.address());
    if (offset > old_.size() || size > old_.size() - offset)
      throw MalformedModel("it is truncated");
    return add_buffer(old_.subspan(offset, size));
  }

  Reference add_buffer(std::span<const uint8_t> contents) {
    constexpr size_t kAlignment = 16;
    builder_.ForceVectorAlignment(contents.size(), 1, kAlignment);
    const auto data = builder_.CreateVector(contents.data(), contents.size());
    const auto start = builder_.StartTable();
    builder_.AddOffset(field(buffer_field::data), data);
    return {builder_.EndTable(start)};
  }

  std::span<const uint8_t> old_;
  flatbuffers::FlatBufferBuilder builder_;
  flatbuffers::uoffset_t old_start_;  // counted from the end, as the builder counts
};

}  // namespace

std::string patched(VerifiedFile& file, const Patch& patch) {
  constexpr size_t kLargest = size_t{900} << 20;
  constexpr int kSlotsAhead = 16;
  if (file.bytes().size() > kLargest) throw MalformedModel("it is too large to be rewritten");
  const auto root = VerifiedTable::root(file, "the model's header");
  for (int slot = model_field::last + 1; slot < model_field::last + kSlotsAhead; ++slot) {
    if (root.has(slot)) throw MalformedModel("it uses a newer schema, so it cannot be rewritten");
  }
  refuse_appended_options(root);
  return Patcher(file.bytes()).write(root, patch);
}

}  // namespace tenon::tflite
