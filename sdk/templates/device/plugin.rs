//! Has the interpreter run a module, and counts the runs.

use std::ffi::c_void;
use std::mem::size_of;
use tenon::{Arguments, Call, Device, Memory, Node, Service, Status, Str};

struct Instance {
    device: &'static Device,
    inner: *mut c_void,
    runs: f64,
}

unsafe fn interpreter(call: Call) -> Option<(&'static Device, Call)> {
    let mut service = Service { table: std::ptr::null(), call };
    let interface = Str::new("tenon.device/1");
    (tenon::host().acquire)(call, interface, Str::new("interpreter"), 1, &mut service);
    service.table.cast::<Device>().as_ref().map(|device| (device, service.call))
}

unsafe extern "C" fn open(
    call: Call,
    module: Node,
    memory: *const Memory,
    this: *mut *mut c_void,
) -> Status {
    let (device, inner_call) = match interpreter(call) {
        Some(found) => found,
        None => return tenon::BAD_INPUT,
    };
    let mut inner = std::ptr::null_mut();
    let status = (device.open)(inner_call, module, memory, &mut inner);
    if status == tenon::OK {
        *this = Box::into_raw(Box::new(Instance { device, inner, runs: 0.0 })).cast();
    }
    status
}

unsafe extern "C" fn run(call: Call, this: *mut c_void, arguments: *const Arguments) -> Status {
    let (device, inner_call) = match interpreter(call) {
        Some(found) => found,
        None => return tenon::BAD_INPUT,
    };
    let instance = &mut *this.cast::<Instance>();
    instance.runs += 1.0;
    call.metric("PLUGIN_NAME.runs", instance.runs);
    (device.run)(inner_call, instance.inner, arguments)
}

unsafe extern "C" fn close(this: *mut c_void) {
    let instance = Box::from_raw(this.cast::<Instance>());
    (instance.device.close)(instance.inner);
}

static TABLE: Device =
    Device { size: size_of::<Device>() as u64, raw_memory: None, open, run, close };

tenon::plugin!(
    "
name = 'PLUGIN_NAME'
version = '0.1.0'
help = 'Provides one device.'

[device.PLUGIN_NAME]
help = 'Has the interpreter run a module, and counts the runs.'
runs = 'module'
",
    ("tenon.device/1", "PLUGIN_NAME", TABLE)
);
