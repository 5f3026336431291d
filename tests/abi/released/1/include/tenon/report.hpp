// Contributing to the report that `--report` writes. tenon/reporter.h has the data's form.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <tenon/build.hpp>
#include <vector>

namespace tenon::report {

// Worth asking before gathering much.
inline bool is_wanted() { return detail::host->report(detail::state.call, 0) != 0; }

inline void add(std::string_view type, std::string_view title, std::string_view note, Attrs data) {
  data.insert(data.end(), {{"type", str(type)}, {"title", str(title)}, {"note", str(note)}});
  detail::host->report(detail::state.call, map(std::move(data)).handle());
}

// Each row is a list of texts and numbers.
inline void table(std::string_view title, const std::vector<std::string>& columns, Nodes rows,
                  std::string_view note = {}) {
  Nodes names;
  for (const std::string& column : columns) names.push_back(str(column));
  add("table", title, note, {{"columns", list(names)}, {"rows", list(std::move(rows))}});
}

struct Bar {
  std::string label;
  double value;
};

inline void bars(std::string_view title, std::string_view unit, const std::vector<Bar>& bars,
                 std::string_view note = {}) {
  Nodes rows;
  for (const Bar& bar : bars) rows.push_back(list({str(bar.label), real(bar.value, kFloat64)}));
  add("bars", title, note, {{"unit", str(unit)}, {"rows", list(rows)}});
}

struct Activity {
  std::string lane;
  std::string label;
  int64_t start;
  int64_t stop;
};

inline void timeline(std::string_view title, std::string_view unit,
                     const std::vector<Activity>& activities, std::string_view note = {}) {
  Nodes rows;
  for (const Activity& each : activities) {
    rows.push_back(
        list({str(each.lane), str(each.label), integer(each.start), integer(each.stop)}));
  }
  add("timeline", title, note, {{"unit", str(unit)}, {"rows", list(rows)}});
}

// Bytes that a buffer holds during [start, stop).
struct Box {
  int64_t name;  // its position among the names
  int64_t start;
  int64_t stop;
  int64_t offset;
  int64_t bytes;
};

// A chart of address against time.
inline void memory(std::string_view title, const std::vector<std::string>& names,
                   const std::vector<Box>& boxes, std::optional<int64_t> capacity = {},
                   std::string_view note = {}) {
  Nodes texts;
  for (const std::string& name : names) texts.push_back(str(name));
  const Node type = tensor_type(integer_list({std::ssize(boxes), 5}), kInt64);
  add("memory", title, note,
      {{"names", list(texts)},
       {"boxes", blob(type, std::span(boxes))},
       {"capacity", capacity ? integer(*capacity) : Node()}});
}

}  // namespace tenon::report
