//! Reads a number as a program that gives it.

use std::mem::size_of;
use tenon::{Call, Error, Importer, Location, Node, Status, Str};

fn program_of(call: Call, number: i32) -> Node {
    let int32 = call.read(call.int(1)).of_type;
    let data = call.named("var", "number", call.node("pointer", &[int32]), &[]);
    let result = call.named("buffer", "number", int32, &[data, call.node("list", &[call.int(1)])]);
    let body = call.node("store", &[result, call.int(number.into()), call.int(0)]);
    call.node("module", &[call.named("func", "main", 0, &[call.node("list", &[result]), body])])
}

extern "C" fn read(call: Call, path: Str, contents: Str, module: &mut Node) -> Status {
    let (path, contents) = unsafe { (path.bytes(), contents.bytes()) };
    call.guarded(module, || match String::from_utf8_lossy(contents).trim_end().parse() {
        Ok(number) => Ok(program_of(call, number)),
        Err(_) => {
            let start = Location { file: call.str(path), line: 1, column: 1 };
            Err(Error(start, "this is not a number of 32 bits".into()))
        }
    })
}

static TABLE: Importer = Importer { size: size_of::<Importer>() as u64, read };

tenon::plugin!(
    "
name = 'PLUGIN_NAME'
version = '0.1.0'
help = 'Provides one importer.'

[importer.PLUGIN_NAME]
help = 'Reads a number as a program that gives it.'
extensions = ['.PLUGIN_LOWER_NAME']
pipeline = 'host'
",
    ("tenon.importer/1", "PLUGIN_NAME", TABLE)
);
