tenon_shipped_plugin(loops tenon::tensors tenon::builder tenon::analysis)
