tenon_shipped_plugin(x86)
