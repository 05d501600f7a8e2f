//! A plugin in Rust, without crates: op Cube, with its shape function and kernel. It declares as
//! much of <opdock/plugin.h> as it uses, which the rule that structs grow only at the end allows.

use std::ffi::c_void;
use std::mem::size_of;
use std::os::raw::c_char;
use std::ptr::{null, null_mut};
use std::sync::atomic::{AtomicPtr, Ordering};

type Opaque = *mut c_void;
type Status = Opaque;

#[repr(C)]
struct Tensor {
    struct_size: usize,
    data: *mut f32,
    offset: u64,
    dims: *const i64,
    count: i64,
    rank: i32,
}

#[repr(C)]
struct Node {
    struct_size: usize,
    name: *const c_char,
    op: *const c_char,
    inputs: *const Opaque,
}

#[repr(C)]
struct Call {
    struct_size: usize,
    inputs: *const *const Tensor,
}

#[repr(C)]
struct Op {
    struct_size: usize,
    signature: *const c_char,
    summary: *const c_char,
    flags: u32,
    data: Opaque,
    infer: unsafe extern "C" fn(Opaque, &Node, Opaque) -> Status,
}

#[repr(C)]
struct Kernel {
    struct_size: usize,
    op: *const c_char,
    device: *const c_char,
    constraints: *const c_void,
    constraint_count: usize,
    host_inputs: u64,
    host_outputs: u64,
    carried_inputs: u64,
    data: Opaque,
    create: Opaque,
    compute: unsafe extern "C" fn(Opaque, *mut Call) -> Status,
}

#[repr(C)]
struct Host {
    struct_size: usize,
    abi_version: u32,
    statuses_log_and_caches: [Opaque; 7],
    register_op: unsafe extern "C" fn(Opaque, &Op) -> Status,
    register_kernel: unsafe extern "C" fn(Opaque, &Kernel) -> Status,
    register_claimer_and_device: [Opaque; 2],
    set_output_info: unsafe extern "C" fn(Opaque, i32, Opaque) -> Status,
    gradients_and_claims: [Opaque; 3],
    allocate_output:
        unsafe extern "C" fn(*mut Call, i32, *const i64, i32, u64, *mut *mut Tensor) -> Status,
}

#[repr(C)]
pub struct Plugin {
    struct_size: usize,
    abi_needed: u32,
    abi_built: u32,
    name: *const c_char,
    version: *const c_char,
    flags: u32,
    init: unsafe extern "C" fn(*mut Host, Opaque, *mut Opaque) -> Status,
}

// Its pointers lead to constants.
unsafe impl Sync for Plugin {}

static HOST: AtomicPtr<Host> = AtomicPtr::new(null_mut());

unsafe fn host() -> &'static Host {
    &*HOST.load(Ordering::Relaxed)
}

const fn text(terminated: &'static str) -> *const c_char {
    terminated.as_ptr().cast()
}

unsafe extern "C" fn infer(_data: Opaque, node: &Node, inference: Opaque) -> Status {
    (host().set_output_info)(inference, 0, *node.inputs)
}

unsafe extern "C" fn compute(_instance: Opaque, call: *mut Call) -> Status {
    let x = &**(*call).inputs;
    let mut y = null_mut();
    let status = (host().allocate_output)(call, 0, x.dims, x.rank, 0, &mut y);
    if status.is_null() {
        for i in 0..x.count as usize {
            let value = *x.data.add(i);
            *(*y).data.add(i) = value * value * value;
        }
    }
    status
}

unsafe extern "C" fn init(table: *mut Host, load: Opaque, out_instance: *mut Opaque) -> Status {
    HOST.store(table, Ordering::Relaxed);
    *out_instance = null_mut();
    let op = Op {
        struct_size: size_of::<Op>(),
        signature: text("Cube(x: float) -> (y: float)\0"),
        summary: null(),
        flags: 0,
        data: null_mut(),
        infer,
    };
    let status = (host().register_op)(load, &op);
    if !status.is_null() {
        return status;
    }
    let kernel = Kernel {
        struct_size: size_of::<Kernel>(),
        op: text("Cube\0"),
        device: null(),
        constraints: null(),
        constraint_count: 0,
        host_inputs: 0,
        host_outputs: 0,
        carried_inputs: 0,
        data: null_mut(),
        create: null_mut(),
        compute,
    };
    (host().register_kernel)(load, &kernel)
}

#[no_mangle]
pub extern "C" fn od_plugin_query() -> &'static Plugin {
    const ABI_1_0: u32 = 1 << 16;
    static PLUGIN: Plugin = Plugin {
        struct_size: size_of::<Plugin>(),
        abi_needed: ABI_1_0,
        abi_built: ABI_1_0,
        name: text("cube\0"),
        version: text("1.0\0"),
        flags: 0,
        init,
    };
    &PLUGIN
}
