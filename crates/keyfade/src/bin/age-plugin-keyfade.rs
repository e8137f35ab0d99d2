//! Lets age and sops use keyfade keys.

fn main() -> std::process::ExitCode {
    keyfade::age_plugin()
}
