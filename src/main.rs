fn main() -> std::process::ExitCode {
    arnhook::run()
}
