tenon_shipped_plugin(nn tenon::tensors tenon::builder tenon::microkernel)
