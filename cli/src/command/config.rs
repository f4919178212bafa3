//! `usher config`.

use std::path::Path;

use usher_core::settings::Settings;
use usher_runtime::environment;

use crate::exit::{Exit, Failure};
use crate::output::Output;

/// As JSON, the result is the settings with their defaults filled in.
pub fn check(out: &Output, file: &Path) -> Result<Exit, Failure> {
    let settings = environment::settings_file(file).map_err(|error| Failure::Input(error.to_string()))?;
    if out.is_json() {
        out.json(&settings);
    } else {
        out.line(format_args!("{}: valid settings for cluster {}", file.display(), settings.cluster));
    }
    Ok(Exit::Done)
}

pub fn schema(out: &Output) -> Exit {
    out.json(&Settings::schema());
    Exit::Done
}
