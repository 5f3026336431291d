tenon_shipped_plugin(interpreter tenon::gpu tenon::analysis)
