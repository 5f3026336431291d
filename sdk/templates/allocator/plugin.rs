//! Passes each request on to the device.

use std::collections::HashMap;
use std::ffi::c_void;
use std::mem::size_of;
use std::sync::Mutex;
use tenon::{Allocator, Call, Memory, Status};

/// Its books are kept apart, since the host may not be able to touch the device's memory.
struct Counting {
    raw: *const Memory,
    live: Mutex<HashMap<*mut c_void, u64>>,
}

unsafe extern "C" fn allocate(this: *mut c_void, bytes: u64, alignment: u64) -> *mut c_void {
    let counting = &*this.cast::<Counting>();
    let data = ((*counting.raw).allocate)((*counting.raw).this, bytes, alignment);
    if !data.is_null() {
        counting.live.lock().unwrap().insert(data, bytes);
    }
    data
}

unsafe extern "C" fn release(this: *mut c_void, data: *mut c_void) {
    let counting = &*this.cast::<Counting>();
    counting.live.lock().unwrap().remove(&data);
    ((*counting.raw).release)((*counting.raw).this, data);
}

unsafe extern "C" fn used_bytes(this: *mut c_void) -> u64 {
    (*this.cast::<Counting>()).live.lock().unwrap().values().sum()
}

unsafe extern "C" fn create(_: Call, raw: *const Memory, memory: *mut *const Memory) -> Status {
    let this = Box::into_raw(Box::new(Counting { raw, live: Mutex::default() })).cast();
    let size = size_of::<Memory>() as u64;
    let table = Memory { size, this, allocate, release, used_bytes: Some(used_bytes) };
    *memory = Box::into_raw(Box::new(table));
    tenon::OK
}

unsafe extern "C" fn destroy(memory: *const Memory) {
    let memory = Box::from_raw(memory as *mut Memory);
    let Counting { raw, live } = *Box::from_raw(memory.this.cast());
    for data in live.into_inner().unwrap().into_keys() {
        ((*raw).release)((*raw).this, data);
    }
}

static TABLE: Allocator = Allocator { size: size_of::<Allocator>() as u64, create, destroy };

tenon::plugin!(
    "
name = 'PLUGIN_NAME'
version = '0.1.0'
help = 'Provides one allocator.'

[allocator.PLUGIN_NAME]
help = 'Passes each request on to the device.'
",
    ("tenon.allocator/1", "PLUGIN_NAME", TABLE)
);
