//! The core's modules are layers, and each may use only those that `lib.rs` declares before it.
#![cfg(test)]

use std::fs;
use std::path::{Path, PathBuf};

fn source_files(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| source_files(&entry.unwrap().path())).collect(),
        Err(_) => vec![path.with_extension("rs")],
    }
}

/// The first name of each path that starts at the crate's root, from a module that is `depth` levels below it.
/// A group, as in `crate::{a, b}`, gives an empty name, and so is refused.
fn layers_used(source: &str, depth: usize) -> Vec<String> {
    let roots = ["crate::".to_owned(), "super::".repeat(depth)];
    let paths = roots.iter().flat_map(|root| source.split(root.as_str()).skip(1));
    paths.map(|path| path.chars().take_while(|c| c.is_alphanumeric() || *c == '_').collect()).collect()
}

#[test]
fn each_layer_uses_only_those_before_it() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let declarations = fs::read_to_string(root.join("lib.rs")).unwrap();
    let layers: Vec<&str> = declarations.lines().filter_map(|it| it.split_once("mod ")?.1.strip_suffix(';')).collect();
    assert_eq!(layers, ["model", "settings", "stored", "report", "ports", "event", "plan", "workflow", "pass"]);

    let mut offences = Vec::new();
    for (index, layer) in layers.iter().enumerate() {
        for file in source_files(&root.join(layer)) {
            let path = file.strip_prefix(&root).unwrap();
            let depth = path.components().count() - usize::from(path.ends_with("mod.rs"));
            let used = layers_used(&fs::read_to_string(&file).unwrap(), depth);
            let forbidden = used.into_iter().filter(|name| !layers[..=index].contains(&name.as_str()));
            offences.extend(forbidden.map(|name| format!("{} uses `{name}`", path.display())));
        }
    }
    assert!(offences.is_empty(), "{offences:#?}");
}

#[test]
fn every_way_to_name_another_layer_is_seen() {
    assert_eq!(layers_used("use crate::pass::Role;", 2), ["pass"]);
    assert_eq!(layers_used("use super::gate; super::super::pass::invoke()", 2), ["pass"]);
    assert_eq!(layers_used("use crate::{model, pass};", 2), [""]);
}
