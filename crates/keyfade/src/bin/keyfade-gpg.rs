//! Stands in for gpg, so that `pass` can use a keyfade key.

fn main() -> std::process::ExitCode {
    keyfade::gpg_front()
}
