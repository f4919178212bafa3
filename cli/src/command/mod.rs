//! One module for each command.

mod completions;
mod config;
mod doctor;
mod drain;
mod explain;
mod handle;
mod repair;
mod restore;
mod status;

use crate::arguments::{Command, Config, Options};
use crate::exit::{Exit, Failure};
use crate::output::Output;

pub async fn run(command: Command, options: &Options, out: &Output) -> Result<Exit, Failure> {
    match command {
        Command::Status => status::run(options, out).await,
        Command::Explain { node } => explain::run(options, out, &node).await,
        Command::Handle { file, manner } => handle::run(options, out, &file, manner).await,
        Command::Drain { node, manner } => drain::run(options, out, &node, manner).await,
        Command::Restore { node, manner, .. } => restore::run(options, out, node.as_deref(), manner).await,
        Command::Repair { node, wait, manner } => repair::run(options, out, &node, wait, manner).await,
        Command::Doctor { group } => Box::pin(doctor::run(options, out, &group)).await,
        Command::Config(Config::Check { file }) => config::check(out, &file),
        Command::Config(Config::Schema) => Ok(config::schema(out)),
        Command::Completions { shell } => Ok(completions::run(out, shell)),
    }
}
