#include "c/codegen.hpp"
#include "c/device.hpp"
#include "c/self_test.hpp"
#include "c/targets.hpp"

TENON_PLUGIN(R"toml(
name = "c"
version = "0.1.0"
help = "C11 for a host or a microcontroller, and the device that builds and runs it."

[pass.select-target]
help = "Chooses the instruction set, as the first of the global infos \"targets\"."
provides = ["target"]
options.isa = { type = "string", default = "native", choices = ["native", "avx512-vnni", "avx2", "neon", "helium", "dsp", "portable"], help = "native is the best that this CPU has." }

[pass.record-answers]
help = "Interprets a graph on generated inputs, so that the artifact gets a self-test."
options.runs = { type = "int", default = 3, help = "How many inputs in turn; 0 leaves the self-test out." }
options.budget = { type = "int", default = 4000, help = "The most work for all runs together, in millions of steps; past it the self-test is left out." }
options.reference = { type = "path", help = "A model to interpret in this one's place, such as the one that Vela was given." }
options.importer = { type = "string", default = "tflite", help = "What reads the reference." }
options.device = { type = "string", default = "interpreter", help = "What runs the graph." }

[codegen.c]
help = "Writes PREFIX.c and PREFIX.h, with files for CMake and Zephyr."
options.prefix = { type = "string", default = "model", help = "Starts the names of the files and of all that they export." }
options.sources = { type = "paths", default = [], help = "Further .c and .h files for the artifact, such as those that define extern functions." }

[device.host]
help = "Builds the C with the system's compiler, caches it, and runs it in this process."
options.compiler = { type = "string", file = "read", default = "", help = "The C compiler; if empty $CC, else cc." }
options.flags = { type = "strings", file = "read", default = [], help = "Further arguments for the compiler." }
options.cache_bytes = { type = "size", default = "1 GiB", help = "Past this, the cached libraries that were used longest ago are removed." }
options.simde = { type = "bool", default = false, help = "Emulates the instruction set through SIMDe, for a CPU that lacks it." }
)toml",
             tenon::pass<tenon::c::select_target>("select-target"),
             tenon::pass<tenon::c::record_answers>("record-answers"),
             tenon::codegen<tenon::c::generate>("c"),
             tenon::device<tenon::c::HostInstance>("host"));
