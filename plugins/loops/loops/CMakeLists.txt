tenon_shipped_plugin(loops tenon::analysis)
