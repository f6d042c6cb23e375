fn main() -> std::process::ExitCode {
    sandbox::command_line()
}
