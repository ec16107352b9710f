//! Changes one key of `config.json`, and keeps the rest as its owner typed it.

use jsonc_parser::{
    ParseOptions,
    cst::{CstInputValue, CstObject, CstObjectProp, CstRootNode},
};

use super::{ConfigError, reader::decode};

/// The properties that give `key`. A section's key may be nested, or written with its dot.
fn find(keys: &CstObject, key: &str) -> Vec<CstObjectProp> {
    let mut found = keys.properties();
    found.retain(|property| property.decoded_name().as_deref() == Some(key));
    if let Some((section, inner)) = key.split_once('.')
        && let Some(section) = keys.object_value(section)
    {
        found.extend(find(&section, inner));
    }
    found
}

/// Returns the file's text with `key` set to `value`. `None` removes the key.
pub fn with_value(
    bytes: &[u8],
    key: &str,
    value: Option<impl Into<CstInputValue>>,
) -> Result<String, ConfigError> {
    let file = CstRootNode::parse(&decode(bytes)?, &ParseOptions::default())?;
    let keys = file.object_value_or_create().ok_or(ConfigError::NotAnObject)?;
    let present = find(&keys, key);

    match value.map(Into::into) {
        Some(value) if present.is_empty() => {
            match key.split_once('.') {
                Some((section, inner)) => keys.object_value_or_set(section).append(inner, value),
                None => keys.append(key, value),
            };
        }
        Some(value) => {
            for property in present {
                property.set_value(value.clone());
            }
        }
        None => {
            for property in present {
                property.remove();
            }
        }
    }

    // A byte order mark is kept, because some Windows programs read UTF-8 only after one.
    let mark = if encoding_rs::Encoding::for_bom(bytes).is_some() { "\u{feff}" } else { "" };
    Ok(format!("{mark}{file}"))
}
