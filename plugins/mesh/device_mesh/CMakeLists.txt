tenon_shipped_plugin(device_mesh tenon::packing tenon::analysis)
