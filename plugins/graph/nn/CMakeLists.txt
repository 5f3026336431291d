tenon_shipped_plugin(nn tenon::builder tenon::microkernel)
