tenon_shipped_plugin(thumb tenon::microkernel)
