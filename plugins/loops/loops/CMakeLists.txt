tenon_shipped_plugin(loops tenon::builder tenon::analysis)
