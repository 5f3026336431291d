tenon_shipped_plugin(relax tenon::tensors)
