//! Marks the Node on an interruption warning or a rebalance recommendation.

fn main() -> std::process::ExitCode {
    usher_runtime::serve(usher_runtime::Function::SpotInterruption)
}
