tenon_shipped_plugin(ethosu_reorder plumbing tenon::packing tenon::analysis)
