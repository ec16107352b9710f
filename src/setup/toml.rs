//! Changes to a TOML file that keep the rest as its owner typed it.

use anyhow::{Context, anyhow};
use toml_edit::{Array, DocumentMut, Item, Table, TableLike, Value};

pub fn parse(text: &str) -> anyhow::Result<DocumentMut> {
    text.parse().map_err(|error: toml_edit::TomlError| {
        // Its own display quotes the line, which may hold a token.
        let line = error.span().map_or(1, |span| {
            text[..text.floor_char_boundary(span.start)].matches('\n').count() + 1
        });
        anyhow!("it does not parse: {} on line {line}", error.message().trim().replace('\n', ", "))
    })
}

/// Prints `file`. Printing evens out line ends, so a file with no change is returned as it was `read`.
pub fn print(file: &DocumentMut, read: &str) -> String {
    let printed = file.to_string();
    if parse(read).is_ok_and(|same| same.to_string() == printed) { read.into() } else { printed }
}

/// The table under `key`, however it is written. It is made if it is missing.
pub fn table<'a>(parent: &'a mut Item, key: &str) -> anyhow::Result<&'a mut Item> {
    let mut empty = Table::new();
    empty.set_implicit(true);
    let empty = if parent.is_inline_table() {
        Item::Value(empty.into_inline_table().into())
    } else {
        Item::Table(empty)
    };
    let child = keys(parent)?.entry(key).or_insert(empty);
    if !child.is_table_like() {
        return Err(anyhow!("its {key} is not a table"));
    }
    Ok(child)
}

pub fn keys(table: &mut Item) -> anyhow::Result<&mut dyn TableLike> {
    table.as_table_like_mut().context("it has a value where a table belongs")
}

/// Sets `key`. A value that already means the same is left as its owner wrote it.
pub fn set(table: &mut Item, key: &str, value: impl Into<Value>) -> anyhow::Result<()> {
    let mut value = value.into();
    let keys = keys(table)?;
    match keys.get_mut(key).and_then(Item::as_value_mut) {
        Some(old) if texts(old).is_some() && texts(old) == texts(&value) => {}
        Some(old) => {
            *value.decor_mut() = old.decor().clone();
            *old = value;
        }
        None => _ = keys.insert(key, Item::Value(value)),
    }
    Ok(())
}

/// A string, or a list of them.
pub fn texts(value: &Value) -> Option<Vec<&str>> {
    match value {
        Value::Array(items) => items.iter().map(Value::as_str).collect(),
        one => Some(vec![one.as_str()?]),
    }
}

pub fn has(list: Option<&Item>, wanted: &str) -> bool {
    list.and_then(Item::as_array)
        .is_some_and(|list| list.iter().any(|item| item.as_str() == Some(wanted)))
}

/// Adds those of `items` that the list under `key` lacks, one on a line.
pub fn extend(
    table: &mut Item,
    key: &str,
    items: impl Iterator<Item = String>,
) -> anyhow::Result<()> {
    let list = keys(table)?.entry(key).or_insert(Item::Value(Array::new().into()));
    let missing: Vec<_> = items.filter(|item| !has(Some(list), item)).collect();
    let list = list.as_array_mut().with_context(|| format!("its {key} is not a list"))?;
    if list.is_empty() && list.trailing().as_str().is_none_or(str::is_empty) {
        list.set_trailing("\n");
    }
    // The items go in front, where no comment of the user's can become part of them.
    for (at, item) in missing.into_iter().enumerate() {
        list.insert_formatted(at, Value::from(item).decorated("\n  ", ""));
    }
    Ok(())
}

/// Puts back what `original` has under `key`, or removes the key if it has nothing.
pub fn restore(table: &mut Item, key: &str, original: Option<&Item>) -> anyhow::Result<()> {
    match original.and_then(|original| original.get(key)) {
        Some(before) => _ = keys(table)?.insert(key, before.clone()),
        None => _ = keys(table)?.remove(key),
    }
    Ok(())
}

/// Removes the table or list under `key` if it is empty, unless `original` has it.
pub fn prune(table: &mut Item, key: &str, original: Option<&Item>) -> anyhow::Result<()> {
    let is_empty = |item: &Item| {
        item.as_table_like().is_some_and(TableLike::is_empty)
            || item.as_array().is_some_and(Array::is_empty)
    };
    if table.get(key).is_some_and(is_empty)
        && original.and_then(|original| original.get(key)).is_none()
    {
        keys(table)?.remove(key);
    }
    Ok(())
}
