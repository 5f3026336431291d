#include <tenon/draft/buffer_table.hpp>

#include <algorithm>

namespace tenon::packing {
namespace {

struct Row {
  int64_t bytes;
  int64_t alignment;
  int64_t pin;  // -1 for none
  int64_t line;
};

struct RowLifetime {
  int64_t row;
  Lifetime lifetime;
};

template <typename Record>
Node records_blob(const std::vector<Record>& records) {
  const Node shape = integer_list({std::ssize(records), sizeof(Record) / kInt64.bytes()});
  return blob(tensor_type(shape, kInt64), std::span(records));
}

template <typename Record>
std::span<const Record> records_of(Node contents) {
  return {reinterpret_cast<const Record*>(contents.text().data()),
          contents.text().size() / sizeof(Record)};
}

Node bytes_blob(std::string_view bytes) {
  return blob(tensor_type(integer_list({std::ssize(bytes)}), kUInt8), std::span(bytes));
}

}  // namespace

Node module_of(const BufferTable& table, std::string_view codegen, std::string_view source) {
  std::string names;
  std::vector<Row> rows;
  std::vector<RowLifetime> lifetimes;
  for (const PackItem& item : table.items) {
    names.append(table.names[rows.size()]).push_back('\0');
    for (const Lifetime& lifetime : item.lifetimes)
      lifetimes.push_back({std::ssize(rows), lifetime});
    rows.push_back({item.bytes, item.alignment, item.pin.value_or(-1), table.lines[rows.size()]});
  }
  const Node info = make(find_kind("memory.table"), {},
                         {{"names", bytes_blob(names)},
                          {"rows", records_blob(rows)},
                          {"lifetimes", records_blob(lifetimes)},
                          {"source", bytes_blob(source)}});
  const Node target = make(Target::kKind, {}, {{"name", str(codegen)}, {"codegen", str(codegen)}});
  const Node infos = map({{"buffers", list({info})}, {"targets", list({target})}});
  return make(Module::kKind, {make(Func::kKind, {}, {}, {}, "main")}, {{"infos", infos}});
}

Node table_info(Node module) {
  const Node info = global_infos(module, "buffers")[0];
  return info.kind_name() == "memory.table" ? info : Node();
}

BufferTable read_table(Node info) {
  BufferTable table;
  std::string_view names = info.attr("names").text();
  const auto require = [&](bool holds) {
    if (!holds) throw Error(info.location(), "this table of buffers is damaged");
  };
  for (const Row& row : records_of<Row>(info.attr("rows"))) {
    const size_t end = names.find('\0');
    require(end != std::string_view::npos && row.bytes >= 0 && row.alignment > 0);
    table.names.emplace_back(names.substr(0, end));
    names.remove_prefix(end + 1);
    table.items.push_back(
        {row.bytes, row.alignment, {}, row.pin >= 0 ? std::optional(row.pin) : std::nullopt});
    table.lines.push_back(row.line);
  }
  for (const auto& [row, lifetime] : records_of<RowLifetime>(info.attr("lifetimes"))) {
    require(row >= 0 && row < std::ssize(table.items) && lifetime.free_below >= 0 &&
            lifetime.free_above >= 0 &&
            lifetime.free_below <= table.items[row].bytes - lifetime.free_above);
    table.items[row].lifetimes.push_back(lifetime);
  }
  return table;
}

Node with_offsets(Node module, const std::vector<int64_t>& offsets) {
  return with_global_infos(module, "buffers",
                           {table_info(module).with_attr("offsets", records_blob(offsets))});
}

PlannedTable planned_table(Node module) {
  const Node info = table_info(module);
  if (!info)
    throw Error("this needs a table of buffers: a .csv or .tflite input, and the pipeline 'pack'");
  const auto offsets = records_of<int64_t>(info.attr("offsets"));
  if (!info.attr("offsets") || offsets.size() != records_of<Row>(info.attr("rows")).size()) {
    throw Error("the buffers have no offsets yet; run plan-pools");
  }
  return {info.attr("source").text(), offsets};
}

}  // namespace tenon::packing
