tenon_shipped_plugin(device_mesh tenon::builder tenon::packing tenon::analysis tenon::tensors tenon::gpu)
