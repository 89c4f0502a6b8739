//! Controls a running Leveret node.

fn main() -> std::process::ExitCode {
    leveret_ctl::main()
}
