// A loop with a step, which the IR lacks.
#pragma once

#include "tvmscript/read/reader.hpp"

namespace tenon::tvmscript {

// Visits what Python's range(start, stop, step) does: it counts the trips from 0, and binds the
// counter in the body. `header` holds the counter, its start and its stop.
Opening stepped_loop(Reader& reader, const Nodes& header, const Value& step, const Attrs& attrs);

}  // namespace tenon::tvmscript
