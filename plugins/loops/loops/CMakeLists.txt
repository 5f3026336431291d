tenon_shipped_plugin(loops)
