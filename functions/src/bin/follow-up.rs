//! Goes on with what is unfinished, from the queue.

fn main() -> std::process::ExitCode {
    usher_runtime::serve(usher_runtime::Function::FollowUp)
}
