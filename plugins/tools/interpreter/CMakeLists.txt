tenon_shipped_plugin(interpreter tenon::tensors tenon::gpu tenon::analysis)
