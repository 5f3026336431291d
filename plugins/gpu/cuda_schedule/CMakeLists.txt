tenon_shipped_plugin(cuda_schedule tenon::gpu tenon::packing tenon::analysis)
