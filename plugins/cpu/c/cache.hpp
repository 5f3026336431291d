// Built libraries, kept on disk by all that went into them. A cache that cannot be used only costs
// time: it is never an error.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace tenon::c {

// The length and a 64-bit hash, as text. It detects accidents, and is no defence against forgery.
std::string fingerprint(std::string_view bytes);

class Cache {
 public:
  // In $TENON_CACHE, else $XDG_CACHE_HOME/tenon, else ~/.cache/tenon.
  Cache();

  // Nothing if the entry is missing, damaged or another user's.
  [[nodiscard]] std::optional<std::string> find(const std::string& key) const;

  // Others see all of the entry or none of it.
  void keep(const std::string& key, std::string_view value) const;

  // Removes the entries that were used longest ago, and the drafts of killed processes.
  void trim(int64_t most_bytes) const;

 private:
  [[nodiscard]] std::string path_of(const std::string& key) const;

  std::string folder_;  // empty if there is none
};

}  // namespace tenon::c
