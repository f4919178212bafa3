//! Opens and shuts gates when an Elastic IP moves.

fn main() -> std::process::ExitCode {
    usher_runtime::serve(usher_runtime::Function::EipAssociation)
}
