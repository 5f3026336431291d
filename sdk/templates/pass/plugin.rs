//! Marks short loops for unrolling.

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

extern "C" fn run(call: Call, module: Node, result: &mut Node) -> Status {
    call.guarded(result, || {
        let longest = call.option("longest").integer;
        Ok(call.rewrite(module, |node| {
            let mut draft = call.read(node);
            if !is_short_loop(call, &draft, longest) {
                return node;
            }
            draft.attrs.push(Attr { key: call.str("mode"), value: call.str("unroll") });
            call.make(&draft)
        }))
    })
}

static TABLE: Transform = Transform { size: size_of::<Transform>() as u64, run };

tenon::plugin!(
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
