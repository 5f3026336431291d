//! Walking and rebuilding trees, as `rewrite.hpp` does. All of it works on unknown kinds.

use crate::{field, Call, Node};
use std::collections::{HashMap, HashSet};

/// Gets a node as it was, and with its parts rewritten.
type Change<'a> = dyn FnMut(Node, Node) -> Node + 'a;

impl Call {
    /// Calls `each` on a node and then, if that gives true, on its operands.
    pub fn visit(self, node: Node, each: &mut impl FnMut(Node) -> bool) {
        if node != 0 && each(node) {
            for operand in self.read(node).operands {
                self.visit(operand, each);
            }
        }
    }

    /// Rebuilds a tree from the leaves up. `change` gets each distinct node once, with its parts
    /// already rewritten, and gives its replacement or the node.
    pub fn rewrite(self, root: Node, mut change: impl FnMut(Node) -> Node) -> Node {
        self.rebuild(root, &mut |_, node| change(node), &mut HashMap::new())
    }

    /// Replaces nodes by identity. A buffer whose pointer or shape changes is remade, once.
    pub fn substitute(self, root: Node, replacements: &[(Node, Node)]) -> Node {
        self.rebuild(root, &mut |_, node| node, &mut replacements.iter().copied().collect())
    }

    /// A copy in which all that it binds is new. Use it to repeat code, since a function may bind
    /// each variable only once.
    pub fn clone_tree(self, root: Node) -> Node {
        let mut bound = HashSet::new();
        self.visit(root, &mut |node| {
            let draft = self.read(node);
            if self.is(&draft, "match_buffer") {
                bound.insert(self.read(draft.operands[0]).operands[0]); // its pointer
            }
            let info = self.kind_info(draft.kind).expect("every node has a kind");
            for (index, operand) in draft.operands.iter().enumerate() {
                if info.field_of_operand(index).map_or(false, |each| each.flags & field::DEF != 0) {
                    bound.insert(*operand);
                }
            }
            true
        });
        let mut renew = |original, node| match bound.contains(&original) {
            true => self.make(&self.read(node)),
            false => node,
        };
        self.rebuild(root, &mut renew, &mut HashMap::new())
    }

    fn rebuild(self, node: Node, change: &mut Change, done: &mut HashMap<Node, Node>) -> Node {
        if node == 0 {
            return node;
        }
        if let Some(result) = done.get(&node) {
            return *result;
        }
        let mut draft = self.read(node);
        if !self.kind_info(draft.kind).map_or(false, |info| info.has_given_type()) {
            draft.of_type = 0; // so that it follows the new operands
        }
        let attributes = draft.attrs.iter_mut().map(|attr| &mut attr.value);
        let mut is_changed = false;
        for part in [&mut draft.of_type].into_iter().chain(&mut draft.operands).chain(attributes) {
            let after = self.rebuild(*part, change, done);
            is_changed |= std::mem::replace(part, after) != after;
        }
        let result = change(node, if is_changed { self.make(&draft) } else { node });
        done.insert(node, result);
        result
    }
}
