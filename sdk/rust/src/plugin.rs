//! The two symbols by which the kernel finds a plugin.

/// The manifest, as a literal or `include_str!`, then
/// `(interface, name, table)` for each component that it declares.
#[macro_export]
macro_rules! plugin {
    ($manifest:expr, $(($interface:literal, $name:literal, $table:ident)),+ $(,)?) => {
        const MANIFEST: &str = concat!("abi = 2\n", $manifest, "\0");

        #[no_mangle]
        #[link_section = ".tenon.manifest"]
        pub static tenon_manifest: [u8; MANIFEST.len()] = unsafe { *MANIFEST.as_ptr().cast() };

        /// # Safety
        /// Only the kernel calls it.
        #[no_mangle]
        pub unsafe extern "C" fn tenon_plugin_query(
            host: &'static $crate::Host,
            interface: $crate::Str,
            name: $crate::Str,
        ) -> *const std::ffi::c_void {
            $crate::set_host(host);
            $(if interface.bytes() == $interface.as_bytes() && name.bytes() == $name.as_bytes() {
                return std::ptr::addr_of!($table).cast();
            })+
            std::ptr::null()
        }
    };
}
