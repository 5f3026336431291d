//! Level 1 of tenon's plugin ABI, and a thin layer over it. The C headers are the specification.
#![allow(dead_code, unused_macros)]

use std::ffi::c_void;
use std::panic::{catch_unwind, AssertUnwindSafe};
use std::sync::atomic::{AtomicPtr, Ordering};

pub type Status = i32;
pub const OK: Status = 0;
pub const BAD_INPUT: Status = 1;
pub const FAULT: Status = 3;

/// A handle; 0 is none.
pub type Node = u32;

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Str {
    data: *const u8,
    length: u64,
}

impl Str {
    pub fn new(text: &str) -> Str {
        Str { data: text.as_ptr(), length: text.len() as u64 }
    }

    /// # Safety
    /// It came from the kernel, and the result is used no longer than it is valid.
    pub unsafe fn bytes<'a>(self) -> &'a [u8] {
        slice(self.data, self.length as usize)
    }
}

unsafe fn slice<'a, T>(data: *const T, count: usize) -> &'a [T] {
    if count == 0 {
        return &[];
    }
    std::slice::from_raw_parts(data, count)
}

#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Location {
    pub file: Node,
    pub line: u32,
    pub column: u32,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Attr {
    pub key: Node,
    pub value: Node,
}

#[repr(C)]
pub struct View {
    handle: Node,
    kind: u32,
    of_type: Node,
    operand_count: u32,
    attr_count: u32,
    location: Location,
    operands: *const Node,
    attrs: *const Attr,
    integer: i64,
    real: f64,
    text: Str,
}

/// One use of one component. It is valid until the function that received it returns.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct Call(*mut c_void);

#[repr(C)]
pub struct Service {
    pub table: *const c_void,
    pub call: Call,
}

#[repr(C)]
pub struct Host {
    pub size: u64,
    pub view: unsafe extern "C" fn(Call, Node) -> *const View,
    pub make: unsafe extern "C" fn(Call, *const View) -> Node,
    pub equal: unsafe extern "C" fn(Call, Node, Node) -> i32,
    pub kind_info: unsafe extern "C" fn(Call, u32) -> *const c_void,
    pub find_kind: unsafe extern "C" fn(Call, Str, i32) -> u32,
    pub options: unsafe extern "C" fn(Call) -> Node,
    pub diagnose: unsafe extern "C" fn(Call, i32, Location, Str),
    pub metric: unsafe extern "C" fn(Call, Str, f64),
    pub progress: unsafe extern "C" fn(Call, f64) -> i32,
    pub acquire: unsafe extern "C" fn(Call, Str, Str, i32, *mut Service) -> Status,
    pub run_passes: unsafe extern "C" fn(Call, Node, Node, *mut Node) -> Status,
    pub report: unsafe extern "C" fn(Call, Node) -> i32,
    pub last_failure: unsafe extern "C" fn(Call) -> Str,
}

/// The table of a pass or of a code generator.
#[repr(C)]
pub struct Transform {
    pub size: u64,
    pub run: extern "C" fn(Call, Node, &mut Node) -> Status,
}

#[repr(C)]
pub struct Importer {
    pub size: u64,
    pub read: extern "C" fn(Call, Str, Str, &mut Node) -> Status,
}

/// The start of `TenonMemory`. What follows there is optional, and `size` says that it is absent.
#[repr(C)]
pub struct Memory {
    pub size: u64,
    pub this: *mut c_void,
    pub allocate: unsafe extern "C" fn(*mut c_void, u64, u64) -> *mut c_void,
    pub release: unsafe extern "C" fn(*mut c_void, *mut c_void),
    pub used_bytes: Option<unsafe extern "C" fn(*mut c_void) -> u64>,
}

#[repr(C)]
pub struct Allocator {
    pub size: u64,
    pub create: unsafe extern "C" fn(Call, *const Memory, *mut *const Memory) -> Status,
    pub destroy: unsafe extern "C" fn(*const Memory),
}

/// `TenonDevice` without the optional `precompile`.
#[repr(C)]
pub struct Device {
    pub size: u64,
    pub raw_memory: Option<&'static c_void>,
    pub open: unsafe extern "C" fn(Call, Node, *const Memory, *mut *mut c_void) -> Status,
    pub run: unsafe extern "C" fn(Call, *mut c_void, *const c_void) -> Status,
    pub close: unsafe extern "C" fn(*mut c_void),
}

static HOST: AtomicPtr<Host> = AtomicPtr::new(std::ptr::null_mut());

pub fn set_host(host: &'static Host) {
    HOST.store(host as *const Host as *mut Host, Ordering::Release);
}

pub fn host() -> &'static Host {
    let host = unsafe { HOST.load(Ordering::Acquire).as_ref() };
    host.expect("the kernel queries a plugin before it calls it")
}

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

    /// By its name, such as "for".
    pub fn kind(self, name: &str) -> u32 {
        unsafe { (host().find_kind)(self, Str::new(name), 1) }
    }

    pub fn draft(self, kind: &str, operands: &[Node]) -> Draft {
        Draft { kind: self.kind(kind), operands: operands.to_vec(), ..Draft::default() }
    }

    pub fn node(self, kind: &str, operands: &[Node]) -> Node {
        self.make(&self.draft(kind, operands))
    }

    /// Equal strings have equal handles.
    pub fn str(self, text: impl AsRef<[u8]>) -> Node {
        self.make(&Draft { text: text.as_ref().to_vec(), ..self.draft("str", &[]) })
    }

    pub fn int(self, integer: i64) -> Node {
        self.make(&Draft { integer, ..self.draft("int", &[]) })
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

    /// The body of a function in a table: no panic may leave it.
    pub fn guarded(self, result: &mut Node, work: impl FnOnce() -> Result<Node, Error>) -> Status {
        let (status, Error(location, message)) = match catch_unwind(AssertUnwindSafe(work)) {
            Ok(Ok(node)) => {
                *result = node;
                return OK;
            }
            Ok(Err(error)) => (BAD_INPUT, error),
            Err(_) => (FAULT, Error(Location::default(), "it panicked".into())),
        };
        unsafe { (host().diagnose)(self, 0, location, Str::new(&message)) };
        status
    }
}

/// The manifest, then `(interface, name, table)` for each component that it declares.
macro_rules! plugin {
    ($manifest:literal, $(($interface:literal, $name:literal, $table:ident)),+ $(,)?) => {
        const MANIFEST: &str = concat!("abi = 1\n", $manifest, "\0");

        #[no_mangle]
        #[link_section = ".tenon.manifest"]
        pub static tenon_manifest: [u8; MANIFEST.len()] = unsafe { *MANIFEST.as_ptr().cast() };

        /// # Safety
        /// Only the kernel calls it.
        #[no_mangle]
        pub unsafe extern "C" fn tenon_plugin_query(
            host: &'static tenon::Host,
            interface: tenon::Str,
            name: tenon::Str,
        ) -> *const std::ffi::c_void {
            tenon::set_host(host);
            $(if interface.bytes() == $interface.as_bytes() && name.bytes() == $name.as_bytes() {
                return std::ptr::addr_of!($table).cast();
            })+
            std::ptr::null()
        }
    };
}
