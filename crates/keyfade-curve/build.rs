//! Leaves out the AVX-512 lanes unless this crate is optimised. They would be slower than blst, and
//! their stack frames would be too large to wipe, or even to fit a thread's stack.

fn main() {
    let setting = |name| std::env::var(name).unwrap_or_default();
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-check-cfg=cfg(ifma)");
    if setting("CARGO_CFG_TARGET_ARCH") == "x86_64" && matches!(&*setting("OPT_LEVEL"), "2" | "3") {
        println!("cargo::rustc-cfg=ifma");
    }
}
