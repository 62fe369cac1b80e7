use std::collections::BTreeSet;

use super::{names, rows};

#[test]
fn the_manual_lists_exactly_the_table() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/operators.md");
    let manual = std::fs::read_to_string(path).unwrap();
    let (manual, _) = manual.split_once("\n## ").unwrap();
    let cells = manual.lines().filter_map(|line| line.strip_prefix('|')?.split('|').nth(1));
    let listed: BTreeSet<String> = (cells.flat_map(|cell| cell.split('`').skip(1).step_by(2)))
        .map(|name| if name.contains("::") { name.into() } else { format!("aten::{name}") })
        .collect();
    let table: BTreeSet<String> = names().into_iter().map(Into::into).collect();
    let differing = Vec::from_iter(table.symmetric_difference(&listed));
    assert!(differing.is_empty(), "in only one of the table and the manual: {differing:?}");
}

#[test]
fn no_overload_has_two_rows() {
    for row in rows() {
        for overload in row.overloads.unwrap_or(&["default"]) {
            let count = rows().filter(|other| other.serves(row.name, overload)).count();
            assert_eq!(count, 1, "{}.{overload}", row.name);
        }
    }
}
