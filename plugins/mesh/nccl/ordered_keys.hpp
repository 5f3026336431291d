// NCCL does not promise that a minimum or a maximum keeps a NaN. So floats are reduced as integers
// that have their order, among which a NaN is the one that wins.
#pragma once

#include <cmath>
#include <tenon/scalars.hpp>
#include <vector>

#include <tenon/draft/collectives.hpp>

namespace tenon::nccl {

class OrderedKeys {
 public:
  static bool are_needed_for(const TenonCollective& part) {
    return (part.type == TENON_ALL_REDUCE || part.type == TENON_REDUCE_SCATTER) &&
           part.reduction >= TENON_REDUCE_MIN && collective::dtype_of(part).is_float();
  }

  // Converts what the part sends.
  explicit OrderedKeys(const TenonCollective& floats)
      : floats_(floats),
        real_(collective::dtype_of(floats)),
        bits_(real_.bits == 16   ? kInt16
              : real_.bits == 32 ? kInt32
                                 : kInt64),
        key_(real_.bits == 64 ? kInt64 : kInt32),  // NCCL has no int16
        receive_(message_like(floats.receives[0])) {
    for (const TenonMessage& message : collective::sends_of(floats)) {
      char* const keys = static_cast<char*>(sends_.emplace_back(message_like(message)).data);
      for (size_t index = 0; index < message.bytes / real_.bytes(); ++index) {
        store_integer(keys + index * key_.bytes(), key_,
                      key_of(static_cast<const char*>(message.data) + index * real_.bytes()));
      }
    }
  }

  // The same collective, on the keys.
  [[nodiscard]] TenonCollective part() const {
    TenonCollective part = floats_;
    part.dtype = {kDLInt, static_cast<uint8_t>(key_.bits), 1};
    part.sends = sends_.data();
    part.receives = &receive_;
    return part;
  }

  // Converts what was received.
  void deliver() const {
    for (size_t index = 0; index < receive_.bytes / key_.bytes(); ++index) {
      const int64_t key =
          load_integer(static_cast<const char*>(receive_.data) + index * key_.bytes(), key_);
      store_integer(static_cast<char*>(floats_.receives[0].data) + index * real_.bytes(), bits_,
                    mirrored(key));
    }
  }

 private:
  [[nodiscard]] int64_t magnitude_mask() const { return INT64_MAX >> (64 - real_.bits); }

  // A negative float falls as its bits rise. This is its own inverse.
  [[nodiscard]] int64_t mirrored(int64_t bits) const {
    return bits < 0 ? bits ^ magnitude_mask() : bits;
  }

  // The lowest and the highest key both turn back into a NaN.
  [[nodiscard]] int64_t key_of(const char* element) const {
    if (!std::isnan(load_number(element, real_))) return mirrored(load_integer(element, bits_));
    return floats_.reduction == TENON_REDUCE_MIN ? ~magnitude_mask() : magnitude_mask();
  }

  TenonMessage message_like(const TenonMessage& message) {
    std::vector<char>& keys = memory_.emplace_back(message.bytes / real_.bytes() * key_.bytes());
    return {message.peer, keys.data(), keys.size()};
  }

  const TenonCollective& floats_;
  DType real_;
  DType bits_;
  DType key_;
  std::vector<std::vector<char>> memory_;
  std::vector<TenonMessage> sends_;
  TenonMessage receive_;
};

}  // namespace tenon::nccl
