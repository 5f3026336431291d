//! Marks short loops for unrolling.
#[macro_use]
mod tenon;

use std::mem::size_of;
use tenon::{Attr, Call, Draft, Node, Status, Transform};

fn is_short_loop(call: Call, node: &Draft, longest: i64) -> bool {
    if node.kind != call.kind("for") || call.attr(node, "mode") != call.str("serial") {
        return false;
    }
    let (start, stop) = (call.read(node.operands[1]), call.read(node.operands[2]));
    let int = call.kind("int");
    start.kind == int && stop.kind == int && stop.integer.saturating_sub(start.integer) <= longest
}

/// Gives the node itself if nothing in it changes.
fn rewrite(call: Call, node: Node, longest: i64) -> Node {
    let mut draft = call.read(node);
    let mut changed = is_short_loop(call, &draft, longest);
    if changed {
        draft.attrs.push(Attr { key: call.str("mode"), value: call.str("unroll") });
    }
    for operand in &mut draft.operands {
        let before = std::mem::replace(operand, rewrite(call, *operand, longest));
        changed |= before != *operand;
    }
    if !changed {
        return node;
    }
    call.make(&draft)
}

extern "C" fn run(call: Call, module: Node, result: &mut Node) -> Status {
    call.guarded(result, || Ok(rewrite(call, module, call.option("longest").integer)))
}

static TABLE: Transform = Transform { size: size_of::<Transform>() as u64, run };

plugin!(
    "
name = 'PLUGIN_NAME'
version = '0.1.0'
help = 'Provides one pass.'

[pass.PLUGIN_NAME]
help = 'Marks short loops for unrolling.'
options.longest = { type = 'int', default = 4, help = 'The most iterations.' }
",
    ("tenon.pass/1", "PLUGIN_NAME", TABLE)
);
