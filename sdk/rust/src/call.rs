//! Reading and making nodes, and talking to the user.

use crate::abi::*;
use std::panic::{catch_unwind, AssertUnwindSafe};

/// A node's parts, for reading and editing.
#[derive(Clone, Default)]
pub struct Draft {
    pub kind: u32,
    pub of_type: Node,
    pub location: Location,
    pub operands: Vec<Node>,
    /// Of two with one key, the later counts.
    pub attrs: Vec<Attr>,
    pub integer: i64,
    pub real: f64,
    pub text: Vec<u8>,
}

/// The user's input is at fault.
pub struct Error(pub Location, pub String);

impl Call {
    pub fn read(self, node: Node) -> Draft {
        unsafe {
            let view = &*(host().view)(self, node);
            Draft {
                kind: view.kind,
                of_type: view.of_type,
                location: view.location,
                operands: slice(view.operands, view.operand_count as usize).to_vec(),
                attrs: slice(view.attrs, view.attr_count as usize).to_vec(),
                integer: view.integer,
                real: view.real,
                text: view.text.bytes().to_vec(),
            }
        }
    }

    pub fn make(self, draft: &Draft) -> Node {
        let view = View {
            handle: 0,
            kind: draft.kind,
            of_type: draft.of_type,
            operand_count: draft.operands.len() as u32,
            attr_count: draft.attrs.len() as u32,
            location: draft.location,
            operands: draft.operands.as_ptr(),
            attrs: draft.attrs.as_ptr(),
            integer: draft.integer,
            real: draft.real,
            text: Str { data: draft.text.as_ptr(), length: draft.text.len() as u64 },
        };
        unsafe { (host().make)(self, &view) }
    }

    pub fn draft(self, kind: &str, operands: &[Node]) -> Draft {
        Draft { kind: self.kind(kind), operands: operands.to_vec(), ..Draft::default() }
    }

    pub fn node(self, kind: &str, operands: &[Node]) -> Node {
        self.make(&self.draft(kind, operands))
    }

    /// A variable, a buffer, a function or a reference to one.
    pub fn named(self, kind: &str, name: &str, of_type: Node, operands: &[Node]) -> Node {
        self.make(&Draft { text: name.into(), of_type, ..self.draft(kind, operands) })
    }

    /// Equal strings have equal handles.
    pub fn str(self, text: impl AsRef<[u8]>) -> Node {
        self.make(&Draft { text: text.as_ref().to_vec(), ..self.draft("str", &[]) })
    }

    pub fn int(self, integer: i64) -> Node {
        self.make(&Draft { integer, ..self.draft("int", &[]) })
    }

    pub fn boolean(self, value: bool) -> Node {
        const BOOL: i64 = 6 | 8 << 8 | 1 << 16; // code, bits and lanes
        let of_type = self.make(&Draft { integer: BOOL, ..self.draft("dtype", &[]) });
        self.make(&Draft { integer: value.into(), of_type, ..self.draft("int", &[]) })
    }

    pub fn map(self, key: &str, value: Node) -> Node {
        let attrs = vec![Attr { key: self.str(key), value }];
        self.make(&Draft { attrs, ..self.draft("map", &[]) })
    }

    pub fn attr(self, of: &Draft, key: &str) -> Node {
        let key = self.str(key);
        of.attrs.iter().rfind(|attr| attr.key == key).map_or(0, |attr| attr.value)
    }

    pub fn option(self, name: &str) -> Draft {
        let options = self.read(unsafe { (host().options)(self) });
        self.read(self.attr(&options, name))
    }

    pub fn metric(self, name: &str, value: f64) {
        unsafe { (host().metric)(self, Str::new(name), value) }
    }

    /// Says why a pass left something alone. The user sees it with `--remarks`.
    pub fn remark(self, location: Location, message: &str) {
        unsafe { (host().diagnose)(self, REMARK, location, Str::new(message)) }
    }

    pub fn warn(self, location: Location, message: &str) {
        unsafe { (host().diagnose)(self, WARNING, location, Str::new(message)) }
    }

    /// The body of a function in a table: no panic may leave it.
    pub fn guarded<T>(self, result: &mut T, work: impl FnOnce() -> Result<T, Error>) -> Status {
        let (status, Error(location, message)) = match catch_unwind(AssertUnwindSafe(work)) {
            Ok(Ok(value)) => {
                *result = value;
                return OK;
            }
            Ok(Err(error)) => (BAD_INPUT, error),
            Err(_) => (FAULT, Error(Location::default(), "it panicked".into())),
        };
        unsafe { (host().diagnose)(self, ERROR, location, Str::new(&message)) };
        status
    }
}
