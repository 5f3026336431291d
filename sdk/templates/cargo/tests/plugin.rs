use std::path::Path;
use std::process::Command;

#[test]
fn keeps_the_rules_and_runs_in_its_pipeline() {
    let mut build = Command::new(env!("CARGO"));
    build.arg("build");
    if !cfg!(debug_assertions) {
        build.arg("--release");
    }
    assert!(build.status().unwrap().success());

    let this_test = std::env::current_exe().unwrap();
    let file = format!("lib{}.so", env!("CARGO_PKG_NAME").replace('-', "_"));
    let library = this_test.ancestors().nth(2).unwrap().join(file);
    let maker = "TENON_PREFIX/bin/tenon";
    let tenon = if Path::new(maker).exists() { maker } else { "tenon" };
    let status = Command::new("sh").args(["test.sh", tenon]).arg(library).status();
    assert!(status.unwrap().success());
}
