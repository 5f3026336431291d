//! Lists the functions of a module in functions.txt.

use std::mem::size_of;
use tenon::{Call, Node, Status, Transform};

extern "C" fn run(call: Call, module: Node, artifact: &mut Node) -> Status {
    call.guarded(artifact, || {
        let mut text = Vec::new();
        for function in call.read(module).operands {
            text.extend(call.read(function).text);
            text.push(b'\n');
        }
        Ok(call.map("files", call.map("functions.txt", call.str(text))))
    })
}

static TABLE: Transform = Transform { size: size_of::<Transform>() as u64, run };

tenon::plugin!(
    "
name = 'PLUGIN_NAME'
version = '0.1.0'
help = 'Provides one codegen.'

[codegen.PLUGIN_NAME]
help = 'Lists the functions of a module in functions.txt.'
provides = ['supplement']  # so the target's own generator runs too
",
    ("tenon.codegen/1", "PLUGIN_NAME", TABLE)
);
