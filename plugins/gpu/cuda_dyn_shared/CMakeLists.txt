tenon_shipped_plugin(cuda_dyn_shared tenon::gpu tenon::packing tenon::analysis)
