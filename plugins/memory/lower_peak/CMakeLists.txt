tenon_shipped_plugin(lower_peak tenon::packing tenon::analysis)
