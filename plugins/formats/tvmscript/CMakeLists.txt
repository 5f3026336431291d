tenon_shipped_plugin(tvmscript tenon::gpu tenon::analysis)
