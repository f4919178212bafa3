//! Opens gates and gives addresses, on an instance's start or its launch hook.

fn main() -> std::process::ExitCode {
    usher_runtime::serve(usher_runtime::Function::InstanceLaunch)
}
