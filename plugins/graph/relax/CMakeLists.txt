tenon_shipped_plugin(relax)
