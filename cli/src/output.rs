//! Results go to standard output, and remarks to standard error. A reader that goes away stops no work.

use std::cell::Cell;
use std::fmt::Display;
use std::io::{self, ErrorKind, Write};

use clap::ValueEnum;
use comfy_table::{Table, presets};
use serde::Serialize;

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Format {
    Text,
    Json,
}

pub struct Output {
    format: Format,
    is_incomplete: Cell<bool>,
}

fn printable(text: impl Display) -> String {
    usher_core::model::text::one_line(&text.to_string())
}

pub fn remark(text: impl Display) {
    _ = writeln!(io::stderr(), "{}", printable(text));
}

impl Output {
    pub fn new(format: Format) -> Self {
        Self { format, is_incomplete: Cell::default() }
    }

    pub fn is_json(&self) -> bool {
        self.format == Format::Json
    }

    /// A write failed, and not because the reader had seen enough.
    pub fn is_incomplete(&self) -> bool {
        self.is_incomplete.get()
    }

    pub fn bytes(&self, bytes: &[u8]) {
        if let Err(error) = io::stdout().write_all(bytes) {
            self.fail(&error);
        }
    }

    fn fail(&self, error: &io::Error) {
        if error.kind() != ErrorKind::BrokenPipe && !self.is_incomplete.replace(true) {
            remark(format_args!("usher: could not write the output: {error}"));
        }
    }

    /// Beside JSON it is a remark, so that standard output stays one document.
    pub fn line(&self, text: impl Display) {
        if self.is_json() { remark(text) } else { self.bytes((printable(text) + "\n").as_bytes()) }
    }

    pub fn json(&self, value: &impl Serialize) {
        match serde_json::to_string_pretty(value) {
            Ok(text) => self.bytes((text + "\n").as_bytes()),
            Err(error) => self.fail(&error.into()),
        }
    }

    /// Prints nothing if there are no lines.
    pub fn section(&self, title: &str, lines: impl IntoIterator<Item = impl Display>) {
        for (index, line) in lines.into_iter().enumerate() {
            if index == 0 {
                self.line("");
                self.line(format_args!("{title}:"));
            }
            self.line(format_args!("  {line}"));
        }
    }

    /// Each cell is a list of lines.
    pub fn table<const N: usize>(&self, header: [&str; N], rows: impl IntoIterator<Item = [Vec<String>; N]>) {
        let mut table = Table::new();
        table.load_style(presets::NOTHING).set_header(header);
        for row in rows {
            table.add_row(row.map(|lines| lines.iter().map(printable).collect::<Vec<_>>().join("\n")));
        }
        for column in table.column_iter_mut() {
            column.set_padding((0, 2));
        }
        table.lines().for_each(|line| self.line(line.trim_end()));
    }
}
