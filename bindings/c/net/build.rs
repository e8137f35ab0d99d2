//! How the shared library is linked.

fn main() {
    // Its name once installed. The number changes only if the ABI breaks.
    println!("cargo::rustc-link-arg-cdylib=-Wl,-soname,libkeyfade_net.so.0");
    // Its threads never stop, so `dlclose` must leave their code in place.
    println!("cargo::rustc-link-arg-cdylib=-Wl,-z,nodelete");
    println!("cargo::rerun-if-changed=build.rs");
}
