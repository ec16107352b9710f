//! Changes to a JSON file that keep the rest as its owner typed it.

use std::fmt;

use anyhow::{Context, anyhow};
use jsonc_parser::{
    CollectOptions, ParseOptions,
    cst::{CstArray, CstInputValue, CstNode, CstObject, CstObjectProp, CstRootNode},
    parse_to_ast,
};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

use super::{Added, Site};

/// What the file's own program accepts. Set-up takes no more, or it would edit a file that is never read.
#[derive(Clone, Copy, PartialEq)]
pub enum Dialect {
    Strict,
    Comments,
    CommentsAndCommas,
}

pub struct Json(CstRootNode);

/// The keys that lead to a value.
type Keys<'a> = &'a [&'a str];

impl Json {
    pub fn parse(text: &str, dialect: Dialect) -> anyhow::Result<Self> {
        let options = ParseOptions {
            allow_comments: dialect != Dialect::Strict,
            allow_trailing_commas: dialect == Dialect::CommentsAndCommas,
            allow_loose_object_property_names: false,
            allow_missing_commas: false,
            allow_single_quoted_strings: false,
            allow_hexadecimal_numbers: false,
            allow_unary_plus_numbers: false,
            allow_bare_decimal_point_numbers: false,
            allow_non_finite_numbers: false,
            allow_extended_string_escapes: false,
        };
        // The tree's own parser keeps comments, whatever the options say.
        let parsed = parse_to_ast(text, &CollectOptions::default(), &options)
            .and_then(|_| CstRootNode::parse(text, &options));
        parsed.map(Self).map_err(|error| anyhow!("it does not parse: {error}"))
    }

    pub fn added(self) -> anyhow::Result<Added> {
        Ok(Added::Text(self.to_string()))
    }

    fn property(&self, keys: Keys) -> Option<CstObjectProp> {
        let (last, above) = keys.split_last()?;
        let object = above
            .iter()
            .try_fold(self.0.object_value()?, |object, key| find(&object, key)?.object_value());
        find(&object?, last)
    }

    pub fn get<T: DeserializeOwned>(&self, keys: Keys) -> Option<T> {
        read(&self.property(keys)?.value()?)
    }

    pub fn has(&self, keys: Keys) -> bool {
        self.get::<Value>(keys).is_some_and(|value| !value.is_null())
    }

    /// The property at `keys`, which is made `empty` if it is missing or null.
    fn reach(&self, keys: Keys, empty: CstInputValue) -> anyhow::Result<CstObjectProp> {
        let (last, above) = keys.split_last().context("no key")?;
        let object = if above.is_empty() {
            self.0.object_value_or_create().context("it does not hold an object")?
        } else {
            let object = self.reach(above, CstInputValue::Object(Vec::new()))?.object_value();
            object.with_context(|| format!("its {} is not an object", above.join(".")))?
        };
        let Some(property) = find(&object, last) else { return Ok(object.append(last, empty)) };
        if property.value().is_some_and(|value| value.as_null_keyword().is_some()) {
            property.set_value(empty);
        }
        Ok(property)
    }

    pub fn set(&self, keys: Keys, value: &impl Serialize) -> anyhow::Result<()> {
        let value = serde_json::to_value(value)?;
        let property = self.reach(keys, input(&value))?;
        if self.get::<Value>(keys).as_ref() != Some(&value) {
            property.set_value(input(&value));
        }
        Ok(())
    }

    /// Leaves a value that the user has chosen.
    pub fn set_default(&self, keys: Keys, value: &impl Serialize) -> anyhow::Result<()> {
        self.reach(keys, input(&serde_json::to_value(value)?)).map(drop)
    }

    pub fn push(&self, keys: Keys, value: &impl Serialize) -> anyhow::Result<()> {
        let list = self.reach(keys, CstInputValue::Array(Vec::new()))?.array_value();
        let list = list.with_context(|| format!("its {} is not a list", keys.join(".")))?;
        if list.elements().is_empty() {
            list.ensure_multiline();
        }
        list.append(input(&serde_json::to_value(value)?));
        Ok(())
    }

    pub fn items(&self, keys: Keys) -> Vec<CstNode> {
        let list = self.property(keys).and_then(|property| property.array_value());
        list.as_ref().map(CstArray::elements).unwrap_or_default()
    }

    /// Puts `before` back at `keys`, or with None removes what is there.
    pub fn restore(
        &self,
        keys: Keys,
        before: Option<Value>,
        original: &Self,
    ) -> anyhow::Result<()> {
        if let Some(before) = before {
            return self.set(keys, &before);
        }
        if let Some(property) = self.property(keys) {
            property.remove();
        }
        self.prune(keys, original);
        Ok(())
    }

    /// Removes the lists and objects on the way to `keys` that are empty, unless `original` has them.
    pub fn prune(&self, keys: Keys, original: &Self) {
        for keys in (1..=keys.len()).rev().map(|depth| &keys[..depth]) {
            let is_empty = match self.get(keys) {
                Some(Value::Array(items)) => items.is_empty(),
                Some(Value::Object(properties)) => properties.is_empty(),
                _ => false,
            };
            if is_empty
                && !original.has(keys)
                && let Some(property) = self.property(keys)
            {
                property.remove();
            }
        }
    }

    /// The program and arguments of the MCP server at `keys`.
    pub fn server(&self, keys: Keys) -> Option<Vec<String>> {
        let command = [keys, &["command"]].concat();
        let args = [keys, &["args"]].concat();
        // opencode has all the words in `command`.
        if let Some(words) = self.get(&command) {
            return Some(words);
        }
        let mut words = vec![self.get::<String>(&command)?];
        words.extend(self.get::<Vec<String>>(&args).unwrap_or_default());
        Some(words)
    }

    /// Takes our MCP server out from `keys`, and puts back any other program that had its name.
    pub fn without_server(
        self,
        site: &Site,
        keys: Keys,
        original: &Self,
    ) -> anyhow::Result<String> {
        let is_ours = |file: &Self| {
            file.server(keys)
                .is_some_and(|words| words.first().is_some_and(|program| site.is_ours(program)))
        };
        if is_ours(&self) {
            let before = if is_ours(original) { None } else { original.get(keys) };
            self.restore(keys, before, original)?;
        }
        Ok(self.to_string())
    }
}

impl fmt::Display for Json {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Puts `value` in the place of the object `node`.
pub fn replace(node: &CstNode, value: &impl Serialize) -> anyhow::Result<()> {
    let object = node.as_object().context("it is no object")?;
    object.replace_with(input(&serde_json::to_value(value)?));
    Ok(())
}

pub fn read<T: DeserializeOwned>(node: &CstNode) -> Option<T> {
    serde_json::from_value(node.to_serde_value()?).ok()
}

/// Finds the last property with that name, because that is the one that a JavaScript program reads.
fn find(object: &CstObject, key: &str) -> Option<CstObjectProp> {
    object
        .properties()
        .into_iter()
        .rfind(|property| property.decoded_name().as_deref() == Some(key))
}

fn input(value: &Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(flag) => CstInputValue::Bool(*flag),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => CstInputValue::String(text.clone()),
        Value::Array(items) => CstInputValue::Array(items.iter().map(input).collect()),
        Value::Object(keys) => CstInputValue::Object(
            keys.iter().map(|(key, value)| (key.clone(), input(value))).collect(),
        ),
    }
}
