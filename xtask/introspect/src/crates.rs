//! Listing the public items of crates, which `public-api` renders from rustdoc's JSON.
//!
//! A listing does not change when an item moves to another private module or another of our crates.
//! So paths are cut to their last name, and a re-export is followed to its definition. An item that
//! several crates export is spelled out only in the first of them.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs;
use std::path::Path;

use anyhow::Context;
use public_api::PublicItem;
use public_api::tokens::Token;
use rustdoc_types::{Id, ItemEnum};

/// The full path of an item's definition, starting with its crate and including private modules.
type Definition = Vec<String>;

/// Traits that the compiler implements and that come and go with private details. `Send` and
/// `Sync` are kept, because programs rely on them.
const UNLISTED_TRAITS: [&str; 6] =
    ["Freeze", "RefUnwindSafe", "StructuralPartialEq", "Unpin", "UnsafeUnpin", "UnwindSafe"];

struct Crate {
    json: rustdoc_types::Crate,
    items: Vec<PublicItem>,
}

/// The workspace's crates by name. Third-party crates have no JSON, so they are absent.
struct Crates(HashMap<String, Crate>);

/// The listing of each of the crates `names`, from the JSON files in `docs`.
pub(crate) fn listings(docs: &Path, names: &[String]) -> anyhow::Result<Vec<String>> {
    let crates = Crates::read(docs)?;
    let mut first_exporters = HashMap::new();
    let listing = |name: &String| {
        let name = name.replace('-', "_");
        let (mut references, mut paragraphs) = (String::new(), String::new());
        for (export, definition) in crates.exports(&name)? {
            let path = format!("{name}::{export}");
            match (crates.0.get(&definition[0]), first_exporters.get(&definition)) {
                (None, _) => references += &format!("[{export}] is from {}\n", definition[0]),
                (_, Some(first)) => references += &format!("[{export}] is {first}\n"),
                (Some(owner), None) => {
                    let lines = owner.describe(&definition).with_context(|| {
                        format!("{path} is public, but its definition is hidden from the docs")
                    })?;
                    paragraphs += &format!("\n[{export}]\n{}\n", lines.join("\n"));
                }
            }
            first_exporters.entry(definition).or_insert(path);
        }
        Ok((references + &paragraphs).trim_start().to_owned())
    };
    names.iter().map(listing).collect()
}

impl Crates {
    fn read(docs: &Path) -> anyhow::Result<Self> {
        let mut crates = HashMap::new();
        for entry in fs::read_dir(docs)? {
            let path = entry?.path();
            let file_name = path.file_name().unwrap_or_default().to_string_lossy();
            if let Some(name) = file_name.strip_suffix(".json") {
                let read = Crate::read(&path).with_context(|| {
                    let version = rustdoc_types::FORMAT_VERSION;
                    format!("{} is not version {version} of rustdoc's JSON", path.display())
                });
                crates.insert(name.to_owned(), read?);
            }
        }
        Ok(Self(crates))
    }

    /// Each name in the root of a crate, with its definition. A macro, a type and a value may share
    /// a name.
    fn exports(&self, name: &str) -> anyhow::Result<BTreeSet<(String, Definition)>> {
        let json = &self.0.get(name).with_context(|| format!("rustdoc wrote no {name}.json"))?.json;
        let definition = |id: Option<Id>| {
            let summary = id.and_then(|id| json.paths.get(&id));
            summary.map(|summary| summary.path.clone()).context("an export has no path")
        };
        let ItemEnum::Module(root) = &json.index[&json.root].inner else { unreachable!() };
        let mut exports = BTreeSet::new();
        for item in root.items.iter().filter_map(|id| json.index.get(id)) {
            match &item.inner {
                ItemEnum::Use(import) if import.is_glob => {
                    let source = definition(import.id)?.join("::");
                    let context = "only the root of one of our crates can be re-exported with `*`";
                    exports.extend(self.exports(&source).context(context)?);
                }
                ItemEnum::Use(import) => {
                    exports.insert((import.name.clone(), definition(import.id)?));
                }
                _ => {
                    let name = item.name.clone().unwrap_or_default();
                    exports.insert((name, definition(Some(item.id))?));
                }
            }
        }
        Ok(exports)
    }
}

impl Crate {
    fn read(path: &Path) -> anyhow::Result<Self> {
        let json = serde_json::from_slice(&fs::read(path)?)?;
        let api = public_api::Builder::from_rustdoc_json(path).omit_blanket_impls(true).build()?;
        Ok(Self { json, items: api.into_items().collect() })
    }

    /// The item's declaration, and then its members and trait implementations in sorted order.
    fn describe(&self, definition: &Definition) -> Option<Vec<String>> {
        let is_defined_here = |item: &&PublicItem| {
            self.json.paths.get(&item.id()).is_some_and(|summary| summary.path == *definition)
        };
        let item = self.items.iter().find(is_defined_here)?;
        let mut members = BTreeMap::new();
        self.collect_members(item.id(), &mut members);
        let mut members = Vec::from_iter(members.into_values().flatten());
        members.sort();
        members.dedup();
        Some([render(item)].into_iter().chain(members).collect())
    }

    /// Adds the line of each descendant of `parent`, or `None` if it is not worth a line.
    fn collect_members(&self, parent: Id, members: &mut BTreeMap<Id, Option<String>>) {
        let is_trait_impl =
            |id| matches!(self.kind(id), Some(ItemEnum::Impl(it)) if it.trait_.is_some());
        for item in self.items.iter().filter(|item| item.parent_id() == Some(parent)) {
            let is_listed = match self.kind(item.id()) {
                Some(ItemEnum::Impl(block)) => match &block.trait_ {
                    Some(name) => !UNLISTED_TRAITS.iter().any(|it| name.path.ends_with(it)),
                    // The header of an inherent block matters only for its bounds.
                    None => !block.generics.params.is_empty(),
                },
                // The trait already fixes the signatures of its methods.
                Some(ItemEnum::Function(_)) => !is_trait_impl(parent),
                _ => true,
            };
            if members.insert(item.id(), is_listed.then(|| render(item))).is_none() {
                self.collect_members(item.id(), members);
            }
        }
    }

    fn kind(&self, id: Id) -> Option<&ItemEnum> {
        self.json.index.get(&id).map(|item| &item.inner)
    }
}

fn render(item: &PublicItem) -> String {
    without_modules(item.tokens())
}

/// Joins the tokens, leaving out each crate and module that qualifies a name.
fn without_modules<'a>(tokens: impl Iterator<Item = &'a Token>) -> String {
    let (mut tokens, mut line) = (tokens.peekable(), String::new());
    while let Some(token) = tokens.next() {
        let is_module = matches!(token, Token::Identifier(name) if name.starts_with(char::is_lowercase))
            && tokens.next_if(|next| next.text() == "::").is_some();
        if !is_module {
            line += token.text();
        }
    }
    line
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    /// The listing of a crate `upper` that depends on a crate `lower`, which is not listed.
    fn listing(lower: &str, upper: &str) -> anyhow::Result<String> {
        let folder = tempfile::tempdir()?;
        let rustdoc = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../ci/rustdoc-json");
        fs::write(folder.path().join("lower.rs"), lower)?;
        fs::write(folder.path().join("upper.rs"), upper)?;
        for (program, arguments) in [
            (Path::new("rustc"), "--emit=metadata --crate-type=lib lower.rs"),
            (&rustdoc, "lower.rs"),
            (&rustdoc, "--extern=lower=liblower.rmeta upper.rs"),
        ] {
            let mut command = Command::new(program);
            command.arg("--edition=2024").args(arguments.split(' ')).current_dir(&folder);
            assert!(command.status()?.success());
        }
        Ok(listings(&folder.path().join("doc"), &["upper".into()])?.remove(0))
    }

    #[test]
    fn a_listing_is_the_same_wherever_the_item_is_defined() {
        let item = "
            #[derive(Clone)]
            pub struct Axes { pub rank: usize, private: *const u8 }
            impl Axes {
                pub fn new(axes: Vec<isize>) -> Option<Axes> { None }
                #[doc(hidden)]
                pub fn hidden() {}
            }";
        let expected = "\
[Axes]
pub struct Axes
impl !Send for Axes
impl !Sync for Axes
impl Clone for Axes
pub Axes::rank: usize
pub fn Axes::new(Vec<isize>) -> Option<Axes>
";
        let in_a_module = format!("mod private {{ {item} }} pub use private::Axes;");
        assert_eq!(listing("", item).unwrap(), expected);
        assert_eq!(listing("", &in_a_module).unwrap(), expected);
        assert_eq!(listing(&in_a_module, "pub use lower::Axes;").unwrap(), expected);
        assert_eq!(listing(&in_a_module, "pub use lower::*;").unwrap(), expected);
    }

    #[test]
    fn an_export_whose_members_cannot_be_listed_is_an_error() {
        let lower =
            "mod a { pub struct A; } #[doc(hidden)] pub mod internal { pub use crate::a::A; }";
        let error = listing(lower, "pub use lower::internal::A;").unwrap_err();
        assert!(error.to_string().starts_with("upper::A is public, but"), "{error}");
    }
}
