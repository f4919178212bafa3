//! Finds what events missed, each minute.

fn main() -> std::process::ExitCode {
    usher_runtime::serve(usher_runtime::Function::Sweep)
}
