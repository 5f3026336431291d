tenon_shipped_plugin(tflite plumbing tenon::packing tenon::analysis)
