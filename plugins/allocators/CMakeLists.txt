tenon_shipped_plugin(allocators)
target_compile_options(allocators_plugin PRIVATE $<$<NOT:$<BOOL:${TENON_SANITIZE}>>:-O3>)
