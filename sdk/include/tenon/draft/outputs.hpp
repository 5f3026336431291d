// Turns plain functions into the services that write a module or a report as text.
#pragma once

#include <tenon/printer.h>
#include <tenon/reporter.h>

#include <tenon/components.hpp>

namespace tenon {

// Node print(Node module), which gives a `str`.
template <auto Print>
Component printer(std::string_view name) {
  static constexpr TenonPrinter kTable{sizeof(TenonPrinter), detail::node_to_node<Print>};
  return {TENON_PRINTER, name, &kTable};
}

// Node draw(Node report), which gives a `str`.
template <auto Draw>
Component reporter(std::string_view name) {
  static constexpr TenonReporter kTable{sizeof(TenonReporter), detail::node_to_node<Draw>};
  return {TENON_REPORTER, name, &kTable};
}

}  // namespace tenon
