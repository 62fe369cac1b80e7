//! Checks that each layer of the crate uses only itself and the layers below it.
//!
//! The check follows paths, in `use` items, in code and in the arguments of macros and attributes.
//! It does not infer types, so it cannot see a call of a method that a higher layer adds to a lower
//! layer's type.

use std::collections::HashMap;
use std::fs;
use std::path::Path;

use proc_macro2::{TokenStream, TokenTree};
use syn::visit::{self, Visit};

/// From the lowest to the highest.
const LAYERS: [&str; 5] = ["data", "host", "hal", "schedule", "runtime"];

fn layer_named(name: &str) -> Option<usize> {
    LAYERS.iter().position(|layer| *layer == name)
}

/// Collects the paths in a file that lead into this crate, each written from the crate root.
#[derive(Default)]
struct Paths {
    /// The module that is being visited.
    module: Vec<String>,
    found: Vec<Vec<String>>,
    /// For each `use` item, the path of the name that it defines, and the path that it imports.
    imports: HashMap<Vec<String>, Vec<String>>,
}

impl Paths {
    fn in_source(module: &[&str], source: &str) -> Self {
        let module = module.iter().map(ToString::to_string).collect();
        let mut paths = Self { module, ..Self::default() };
        paths.visit_file(&syn::parse_file(source).unwrap());
        paths
    }

    /// Rewrites a path so that it starts at the crate root. Returns `None` for a path that starts
    /// with a name in scope, since the `use` item that brought the name in is checked instead.
    fn absolute(&self, path: &[String]) -> Option<Vec<String>> {
        let is_relative = ["self", "super"].contains(&path.first()?.as_str());
        if !(is_relative || path[0] == "crate" || self.module.is_empty()) {
            return None;
        }
        let mut absolute = self.module.clone();
        for segment in path {
            match segment.as_str() {
                "crate" => absolute.clear(),
                "super" => drop(absolute.pop()),
                "self" => {}
                _ => absolute.push(segment.clone()),
            }
        }
        Some(absolute)
    }

    fn add(&mut self, path: &[String]) {
        self.found.extend(self.absolute(path));
    }

    fn add_use(&mut self, prefix: &[String], tree: &syn::UseTree) {
        let extended = |segment: String| [prefix, &[segment]].concat();
        let (path, name) = match tree {
            syn::UseTree::Path(path) => {
                return self.add_use(&extended(path.ident.to_string()), &path.tree);
            }
            syn::UseTree::Group(group) => {
                return group.items.iter().for_each(|tree| self.add_use(prefix, tree));
            }
            syn::UseTree::Glob(_) => return self.add(prefix),
            syn::UseTree::Name(name) => (extended(name.ident.to_string()), &name.ident),
            syn::UseTree::Rename(rename) => (extended(rename.ident.to_string()), &rename.rename),
        };
        self.add(&path);
        let defined = [&self.module[..], &[name.to_string()]].concat();
        self.imports.extend(self.absolute(&path).map(|imported| (defined, imported)));
    }

    /// Finds the paths in tokens that `syn` leaves unparsed.
    fn add_tokens(&mut self, tokens: TokenStream) {
        let (mut path, mut colons) = (Vec::new(), 0);
        for token in tokens {
            if matches!(&token, TokenTree::Punct(mark) if mark.as_char() == ':') {
                colons += 1;
                continue;
            }
            if !(colons == 2 && matches!(token, TokenTree::Ident(_))) {
                // A lone `crate` or `super` is a visibility, unless a list of imports follows it.
                if path.len() > 1 || colons == 2 {
                    self.add(&path);
                }
                path.clear();
            }
            colons = 0;
            match token {
                TokenTree::Ident(name) => path.push(name.to_string()),
                TokenTree::Group(group) => self.add_tokens(group.stream()),
                _ => {}
            }
        }
        if path.len() > 1 {
            self.add(&path);
        }
    }
}

impl Visit<'_> for Paths {
    fn visit_item_mod(&mut self, item: &syn::ItemMod) {
        self.module.push(item.ident.to_string());
        visit::visit_item_mod(self, item);
        self.module.pop();
    }

    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        self.add_use(&[], &item.tree);
    }

    fn visit_path(&mut self, path: &syn::Path) {
        self.add(&Vec::from_iter(path.segments.iter().map(|segment| segment.ident.to_string())));
        visit::visit_path(self, path);
    }

    fn visit_macro(&mut self, call: &syn::Macro) {
        self.visit_path(&call.path);
        self.add_tokens(call.tokens.clone());
    }

    fn visit_meta_list(&mut self, list: &syn::MetaList) {
        self.add_tokens(list.tokens.clone());
    }

    /// `pub(crate)` and `pub(super)` hold a path, but use nothing.
    fn visit_visibility(&mut self, _: &syn::Visibility) {}
}

/// The layer that `path` leads to, following the re-exports of `root`. Another crate counts as the
/// lowest layer. The root itself and its `internal` module expose every layer, so they count as the
/// highest.
fn layer_of(path: &[String], root: &Paths) -> usize {
    let re_export = (1..=path.len()).find_map(|len| root.imports.get(&path[..len]));
    match re_export {
        Some(target) => layer_named(&target[0]).unwrap_or(0),
        None => path.first().and_then(|first| layer_named(first)).unwrap_or(LAYERS.len() - 1),
    }
}

/// The paths by which `source`, the text of `module`, uses a higher layer than its own.
fn upward_paths(module: &[&str], source: &str, root: &Paths) -> Vec<String> {
    let own = layer_named(module[0]).unwrap_or_else(|| panic!("{module:?} is in no layer"));
    let found = Paths::in_source(module, source).found;
    found.iter().filter(|path| layer_of(path, root) > own).map(|path| path.join("::")).collect()
}

fn crate_root() -> Paths {
    Paths::in_source(&[], include_str!("../src/lib.rs"))
}

#[test]
fn no_layer_uses_a_higher_one() {
    let (sources, root) = (Path::new(env!("CARGO_MANIFEST_DIR")).join("src"), crate_root());
    let (mut violations, mut has_files) = (Vec::new(), [false; LAYERS.len()]);
    for entry in walkdir::WalkDir::new(&sources) {
        let file = entry.unwrap().into_path();
        let name = file.strip_prefix(&sources).unwrap().to_str().unwrap();
        let Some(stem) = name.strip_suffix(".rs").filter(|&stem| stem != "lib") else { continue };
        let module = Vec::from_iter(stem.split('/').filter(|&part| part != "mod"));
        let upward = upward_paths(&module, &fs::read_to_string(&file).unwrap(), &root);
        violations.extend(upward.iter().map(|path| format!("{name} uses crate::{path}")));
        has_files[layer_named(module[0]).unwrap()] = true;
    }
    assert_eq!(has_files, [true; LAYERS.len()]);
    assert!(violations.is_empty(), "a layer uses a higher one:\n{}", violations.join("\n"));
}

#[test]
fn every_way_of_naming_a_higher_layer_is_found() {
    let root = crate_root();
    for (source, expected) in [
        ("use crate::runtime::device::Device;", "runtime::device::Device"),
        ("use crate::{Error, schedule::{pool::Pool as P}};", "schedule::pool::Pool"),
        ("use crate::Device;", "Device"),
        ("use crate::internal::Replay;", "internal::Replay"),
        ("use super::super::runtime::*;", "runtime"),
        ("mod tests { use super::super::super::Queue; }", "Queue"),
        ("fn f() { crate::Device::cpu(); }", "Device::cpu"),
        ("struct S(Vec<self::super::super::Buffer>);", "Buffer"),
        ("fn f() { assert!(g(crate::Device::cpu())); }", "Device::cpu"),
        ("macro_rules! m { () => { $crate::Event } }", "Event"),
        (r#"#[error("{}", crate::Queue::cpu())] struct E;"#, "Queue::cpu"),
        ("use crate::internal;", "internal"),
        ("use crate::*;", ""),
        ("use crate as root;", ""),
    ] {
        assert_eq!(upward_paths(&["hal", "backend"], source, &root), [expected], "{source}");
    }
}

#[test]
fn a_layer_may_use_itself_lower_layers_and_other_crates() {
    let source = "
        use crate::{DeviceInfo, Error, f16, host::sync::lock, internal::DiskCache};
        use super::command::Command;
        /// A link to [`crate::Device`] is no use of it.
        pub(crate) fn f() { m!(pub(crate) struct S(std::string::String);); }
        mod tests { use super::*; }
    ";
    assert_eq!(upward_paths(&["hal", "backend"], source, &crate_root()), [""; 0]);
}
