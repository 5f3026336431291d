//! Writes the dot product of an instruction set. All else comes from the kinds' definitions.

use std::mem::size_of;
use tenon::{Call, Emitter, Node, Status};

/// Stands for the chip's own instruction.
const DOT: &str = "
static inline tenon_int32x4 PLUGIN_IDENTIFIER_dot(tenon_int32x4 sum, tenon_int8x4 a,
    tenon_int8x16 b) {
  for (int lane = 0; lane < 16; ++lane) sum[lane / 4] += a[lane % 4] * b[lane];
  return sum;
}";

/// Signed ones, whose code is 0.
fn has_integers(call: Call, node: Node, (bits, lanes): (i64, i64)) -> bool {
    call.read(call.read(node).of_type).integer == bits << 8 | lanes << 16
}

extern "C" fn emit(call: Call, dot: Node, texts: Node, code: &mut Node, helpers: &mut Node) -> Status {
    call.guarded(code, || {
        let mut parts = call.read(dot).operands.into_iter().zip([(32, 4), (8, 4), (8, 16)]);
        if !parts.all(|(part, dtype)| has_integers(call, part, dtype)) {
            return Ok(0); // which leaves it to the kind's definition
        }
        let arguments: Vec<_> = call.read(texts).operands.iter().map(|text| call.read(*text).text).collect();
        let arguments = arguments.join(&b',');
        *helpers = call.node("list", &[call.str(DOT)]);
        Ok(call.str(format!("PLUGIN_IDENTIFIER_dot({})", String::from_utf8_lossy(&arguments))))
    })
}

static TABLE: Emitter = Emitter { size: size_of::<Emitter>() as u64, emit };

tenon::plugin!(include_str!("../manifest.toml"), ("tenon.emitter/1", "tile.dot@PLUGIN_NAME", TABLE));
