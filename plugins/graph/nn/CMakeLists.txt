tenon_shipped_plugin(nn)
