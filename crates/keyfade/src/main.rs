//! The `keyfade` command.

fn main() -> std::process::ExitCode {
    keyfade::keyfade()
}
