//! Marks or fences the Node on a terminate hook, a shutdown or scheduled maintenance.

fn main() -> std::process::ExitCode {
    usher_runtime::serve(usher_runtime::Function::InstanceTermination)
}
