tenon_shipped_plugin(neon)
