//! Descriptions of kinds, by which a plugin handles those that it has never heard of.

use crate::abi::{host, slice, Call, Node, Str};
use crate::Draft;

/// The flags of a [`Field`], as `ir.h` explains them.
pub mod field {
    pub const ATTR: u32 = 1 << 0;
    pub const LIST: u32 = 1 << 1;
    pub const OPTIONAL: u32 = 1 << 2;
    pub const REST: u32 = 1 << 3;
    pub const DEF: u32 = 1 << 4;
    pub const MATCH: u32 = 1 << 5;
    pub const READ: u32 = 1 << 6;
    pub const WRITE: u32 = 1 << 7;
}

#[repr(C)]
pub struct Field {
    pub name: Str,
    pub accepts: Str,
    pub flags: u32,
    pub fallback: Node,
}

#[repr(C)]
pub struct KindInfo {
    pub size: u64,
    pub name: Str,
    pub category: Str,
    pub type_rule: Str,
    pub spellings: Str,
    pub help: Str,
    fields: *const Field,
    field_count: u64,
}

impl KindInfo {
    /// Operands, then attributes.
    pub fn fields(&self) -> &[Field] {
        unsafe { slice(self.fields, self.field_count as usize) }
    }

    pub fn field_of_operand(&self, index: usize) -> Option<&Field> {
        let operands = self.fields().iter().take_while(|each| each.flags & field::ATTR == 0);
        let mut numbered = operands.enumerate();
        numbered.find(|(at, each)| *at == index || each.flags & field::REST != 0).map(|found| found.1)
    }

    /// If not, the kernel works the type out from the operands.
    pub fn has_given_type(&self) -> bool {
        matches!(unsafe { self.type_rule.bytes() }, b"given" | b"optional")
    }
}

impl Call {
    /// By its name, such as "for".
    pub fn kind(self, name: &str) -> u32 {
        unsafe { (host().find_kind)(self, Str::new(name), 1) }
    }

    /// None past the last kind.
    pub fn kind_info(&self, kind: u32) -> Option<&KindInfo> {
        unsafe { (host().kind_info)(*self, kind).as_ref() }
    }

    /// Whether the node's kind has this name. No plugin need define it.
    pub fn is(self, node: &Draft, name: &str) -> bool {
        self.kind_info(node.kind).map_or(false, |info| unsafe { info.name.bytes() } == name.as_bytes())
    }
}
