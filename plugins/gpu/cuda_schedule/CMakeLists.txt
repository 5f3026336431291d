tenon_shipped_plugin(cuda_schedule tenon::builder tenon::gpu tenon::packing tenon::analysis)
