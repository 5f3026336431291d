//! Uses the parts of the crate that the scaffolds do not.

use std::mem::size_of;
use tenon::*;

fn unrolled(call: Call, node: Node) -> Node {
    let draft = call.read(node);
    if !call.is(&draft, "for") {
        return node;
    }
    let [counter, start, stop, body] = [0, 1, 2, 3].map(|slot| draft.operands[slot]);
    let (start, stop) = (call.read(start), call.read(stop));
    if !call.is(&start, "int") || !call.is(&stop, "int") {
        call.remark(draft.location, "its bounds are not constant");
        return node;
    }
    let copy = |value| call.clone_tree(call.substitute(body, &[(counter, call.int(value))]));
    call.node("seq", &(start.integer..stop.integer).map(copy).collect::<Vec<_>>())
}

extern "C" fn run(call: Call, module: Node, result: &mut Node) -> Status {
    call.guarded(result, || Ok(call.rewrite(module, |node| unrolled(call, node))))
}

/// Lays the buffers end to end.
unsafe extern "C" fn pack(_: Call, problem: &PackProblem, result: &mut PackResult) -> Status {
    result.height = 0;
    result.lower_bound = 0;
    for index in 0..problem.buffer_count as usize {
        let alignment = *problem.alignments.add(index);
        let offset = (result.height + alignment - 1) / alignment * alignment;
        *result.offsets.add(index) = offset;
        result.height = offset + *problem.bytes.add(index);
    }
    OK
}

extern "C" fn measure(call: Call, module: Node, result: &mut Node) -> Status {
    macro_rules! report {
        ($($name:ident)*) => { $(call.metric(stringify!($name), size_of::<$name>() as f64);)* };
    }
    report!(Allocator Arguments Attr Conflict Emitter Evaluator Expander Field Host Importer KindInfo
            Lifetime Location PackProblem PackResult Packer Service Str Syntax Tensor Validator View);
    *result = module;
    OK
}

static UNROLL: Transform = Transform { size: size_of::<Transform>() as u64, run };
static MEASURE: Transform = Transform { size: size_of::<Transform>() as u64, run: measure };
static PACKER: Packer = Packer { size: size_of::<Packer>() as u64, pack };

plugin!(
    "
name = 'crab'
[pass.crab-unroll]
[pass.crab-measure]
[service.'tenon.packer/1'.crab]
",
    ("tenon.pass/1", "crab-unroll", UNROLL),
    ("tenon.pass/1", "crab-measure", MEASURE),
    ("tenon.packer/1", "crab", PACKER)
);
