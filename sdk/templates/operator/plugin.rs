//! An operator: its meaning, and a pass that turns it into loops.

use std::mem::size_of;
use tenon::{Attr, Call, Draft, Error, Evaluator, Node, Status, Tensor, Transform};

const FLOAT32: i64 = 2 | 32 << 8 | 1 << 16; // code, bits and lanes

/// Gives the shape and the element's type.
fn float_tensor(call: Call, node: &Draft, x: Node) -> Result<(Node, Node), Error> {
    let of_type = call.read(call.read(x).of_type);
    if !call.is(&of_type, "tensor") || call.read(of_type.operands[1]).integer != FLOAT32 {
        return Err(Error(node.location, "softsign takes one tensor of float32".into()));
    }
    Ok((of_type.operands[0], of_type.operands[1]))
}

unsafe extern "C" fn evaluate(
    call: Call,
    node: Node,
    operands: *const Tensor,
    _: u64,
    results: *const Tensor,
    _: u64,
) -> Status {
    call.guarded(&mut (), || {
        let node = call.read(node);
        float_tensor(call, &node, node.operands[0])?;
        for (y, x) in (*results).elements::<f32>().iter_mut().zip((*operands).elements::<f32>()) {
            *y = *x / (1.0 + x.abs());
        }
        Ok(())
    })
}

/// An importer keeps a custom operator as `nn.opaque`.
fn input_of_softsign(call: Call, node: &Draft) -> Option<Node> {
    if call.is(node, "PLUGIN_IDENTIFIER.softsign") {
        return Some(node.operands[0]);
    }
    if !call.is(node, "nn.opaque") || call.attr(node, "name") != call.str("Softsign") {
        return None;
    }
    let inputs = call.read(node.operands[0]).operands;
    (inputs.len() == 1).then(|| inputs[0])
}

fn softsign_func(call: Call, name: &str, shape: Node, float32: Node) -> Node {
    let var_like = |name, extent| call.named("var", name, call.read(extent).of_type, &[]);
    // A func has symbols of its own, which take their values from its arguments.
    let own = |extent| if call.is(&call.read(extent), "int") { extent } else { var_like("n", extent) };
    let extents: Vec<Node> = call.read(shape).operands.into_iter().map(own).collect();
    let counters: Vec<Node> = extents.iter().map(|extent| var_like("i", *extent)).collect();
    let [input, output] = ["input", "output"].map(|name| {
        let data = call.named("var", name, call.node("pointer", &[float32]), &[]);
        call.named("buffer", name, float32, &[data, call.node("list", &extents)])
    });
    let x = call.node("load", &[&[input], &counters[..]].concat());
    let one = call.make(&Draft { real: 1.0, of_type: float32, ..call.draft("float", &[]) });
    let y = call.node("div", &[x, call.node("add", &[call.node("abs", &[x]), one])]);
    let mut body = call.node("store", &[&[output, y], &counters[..]].concat());
    for (counter, extent) in counters.into_iter().zip(extents).rev() {
        let zero = call.make(&Draft { of_type: call.read(extent).of_type, ..call.draft("int", &[]) });
        body = call.node("for", &[counter, zero, extent, body]);
    }
    let parameters = call.node("list", &[input, output]);
    let attrs = vec![Attr { key: call.str("hidden"), value: call.boolean(true) }];
    call.make(&Draft { text: name.into(), attrs, ..call.draft("func", &[parameters, body]) })
}

extern "C" fn run(call: Call, module: Node, result: &mut Node) -> Status {
    call.guarded(result, || {
        let mut added = Vec::new();
        let mut refusal = None;
        let lowered = call.rewrite(module, |node| {
            let draft = call.read(node);
            let x = match input_of_softsign(call, &draft) {
                Some(x) => x,
                None => return node,
            };
            let name = format!("PLUGIN_IDENTIFIER_softsign_{}", added.len());
            match float_tensor(call, &draft, x) {
                Ok((shape, float32)) => added.push(softsign_func(call, &name, shape, float32)),
                Err(error) => refusal = Some(error),
            }
            let operands = [call.named("global", &name, 0, &[]), call.node("list", &[x])];
            call.named("call_tir", "", draft.of_type, &operands)
        });
        let mut lowered = call.read(lowered);
        lowered.operands.extend(added);
        refusal.map_or_else(|| Ok(call.make(&lowered)), Err)
    })
}

static MEANING: Evaluator = Evaluator { size: size_of::<Evaluator>() as u64, evaluate };
static PASS: Transform = Transform { size: size_of::<Transform>() as u64, run };

tenon::plugin!(
    include_str!("../manifest.toml"),
    ("tenon.evaluator/1", "PLUGIN_IDENTIFIER.softsign", MEANING),
    ("tenon.pass/1", "PLUGIN_NAME", PASS)
);
